// Real matrices times vectors. OpenBLAS's gemv takes a buffer under a lock, and threads that each
// have a piece of one product would wait longer for that than they work.
#pragma once

#include "exec/cpu/small_matrices.h"

// y = alpha A x + beta y, with no gaps in the vectors.
void real_gemv(Scalars scalars, const Matrix *a, const void *x, void *y);
