// The reduction of one large Hermitian matrix to a real tridiagonal one in two stages (Bischof,
// Lang and Sun 2000), for its eigenvalues alone. Its largest element must be about 1.
//
// The first stage leaves a band. For each panel of BAND_WIDTH columns a kernel finds the
// reflections I - U V.H that clear it below the band, and the caller applies them to both sides of
// the trailing matrix. The second stage chases bulges down the band.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { BAND_WIDTH = 32, BAND_TERMS = 2 * BAND_WIDTH };

// The arrays are column-major, with columns that are `padded` long.
typedef struct BandForm {
    InexactType type;
    int order;

    // The rest is set by band_lay_out.
    int64_t padded, bytes; // the order is padded with zeros to whole panels
    void *matrix;
    // Of BAND_WIDTH columns each. V is there twice, before and after W, which is the caller's.
    void *u, *v, *w;
    void *square;              // the caller's, of order BAND_WIDTH
    double *diagonal, *beside; // the result
    void *band, *sums;         // the kernels' own
    unsigned *arrivals, *progress;
} BandForm;

// Cuts the arrays from scratch memory. From NULL it only finds their `bytes`.
void band_lay_out(BandForm *form, void *scratch);

// Copies both triangles in.
cudaError_t launch_band_start(const BandForm *form, const void *matrix, int64_t leading,
                              cudaStream_t stream);

// Reduces the panel that begins at that column, by a cooperative launch. Its rows below the band
// must fit in the shared memory of all the multiprocessors, with BAND_WIDTH + 1 elements for each.
cudaError_t launch_band_panel(const BandForm *form, int origin, cudaStream_t stream);

// After the last panel.
cudaError_t launch_bulge_chase(const BandForm *form, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
