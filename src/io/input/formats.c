#include "io/input/formats.h"

#include "base/module.h"
#include "base/system.h"
#include "io/crashes.h"
#include "io/formats/matrix_market.h"
#include "io/formats/npy.h"

#include <strings.h>

#define WITH_NUMPY "convert it in Python with numpy.save('x.npy', "

static const FileFormat formats[] = {
    {NPY_MAGIC, "a NumPy .npy file", .reader = &npy_reader, .marker = MARKER_NUMPY},
    {"PK\x03\x04", "a zip archive (such as .npz)", "unpack it with unzip", .module = "npz",
     .library = "libzip", .marker = MARKER_NUMPY},
    {MARKET_MAGIC, "a Matrix Market file", .reader = &matrix_market_reader},
    {"\x1f\x8b", "a gzip archive", .reader = &matrix_market_reader},
    {"CDF", "a classic netCDF file", "convert it with nccopy -k nc4", .module = "netcdf",
     .library = "netCDF", .is_netcdf = true},
    {"MATLAB 5.0", "a MATLAB file older than -v7.3", "save it again with save -v7.3",
     .module = "mat", .library = "matio", .marker = MARKER_MATLAB},
    // Those that lapipe does not read.
    {"MATLAB", "a truncated or damaged MATLAB file"},
    {OCTAVE_GREETING, "an Octave text file", "save it again with save -v7 or save -hdf5"},
    {"Octave-1-", "an Octave binary file", "save it again with save -v7 or save -hdf5"},
    {"\x0e\x03\x13\x01", "an HDF4 file", "convert it with h4toh5"},
    {"GRIB", "a GRIB file", "convert it with cdo -f nc4 copy, or with grib_to_netcdf"},
    {"SIMPLE  =", "a FITS file", WITH_NUMPY "astropy.io.fits.getdata('x.fits'))"},
    {"PAR1", "a Parquet file", WITH_NUMPY "pandas.read_parquet('x.parquet').to_numpy(float))"},
    {"II*", "a TIFF file", WITH_NUMPY "tifffile.imread('x.tif'))"},
    {"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"},
};

// For files that start with no mark.
static const struct {
    const char *extension, *conversion;
} extensions[] = {
    {".csv", WITH_NUMPY "numpy.loadtxt('x.csv', delimiter=',')); add skiprows=1 for a heading"},
    {".tsv", WITH_NUMPY "numpy.loadtxt('x.tsv')); add skiprows=1 for a heading"},
    {".txt", WITH_NUMPY "numpy.loadtxt('x.txt'))"},
    {".dat", WITH_NUMPY "numpy.loadtxt('x.dat')), or with numpy.fromfile if it is binary"},
    {".bin", WITH_NUMPY "numpy.fromfile('x.bin', dtype).reshape(shape))"},
    {".xlsx", WITH_NUMPY "pandas.read_excel('x.xlsx').to_numpy(float))"},
    {".mat", "if it is from MATLAB's save -v4 or -ascii, save it with -v7"},
};

void formats_identify(HeaderProbe *probe, const char *path, const char *start) {
    start = market_has_banner(start) ? MARKET_MAGIC : start;
    for (const FileFormat *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (!starts_with(start, format->start))
            continue;
        if (format->reader || format->module)
            probe->format = format;
        if (format->conversion)
            probe_hint(probe, "%s", format->conversion);
        (void)problem_set(probe->problem, "%s is %s, not HDF5", path, format->kind);
        return;
    }
    const char *extension = strrchr(path_name(path), '.');
    for (size_t i = 0; extension && i < COUNT_OF(extensions); i++)
        if (strcasecmp(extension, extensions[i].extension) == 0)
            probe_hint(probe, "%s", extensions[i].conversion);
    (void)problem_set(probe->problem,
                      "%s is not an HDF5 file, nor of another format that lapipe reads", path);
}

static bool load_reader(HeaderProbe *probe) {
    const FileFormat *format = probe->format;
    Dataset *dataset = probe->dataset;
    const void *reader = format->reader;
    Error *error = &probe->problem->error;
    if (!reader &&
        module_load(format->module, "lapipe_format_reader", &reader, error) != STATUS_OK) {
        error_add_context(error, "%s is %s, for which lapipe must be built with %s", dataset->file,
                          format->kind, format->library);
        probe_hint(probe, "%s", format->conversion);
        return false;
    }
    dataset->reader = reader;
    dataset->library = format->library;
    return true;
}

bool formats_scan(HeaderProbe *probe, const char *wanted, StoredFile *file) {
    const Dataset *dataset = probe->dataset;
    Error *error = &probe->problem->error;
    *probe->problem = (Problem){.fault = FAULT_IN_FILE};
    if (!load_reader(probe))
        return false;
    *file = (StoredFile){dataset->file, probe->scope->files.items[0].status.st_size,
                         arena_nested(probe->arena)};
    crashes_blame_library(dataset->library ? dataset->file : NULL, dataset->library);
    Deadline deadline = crashes_set_deadline(file->bytes / KIB);
    Status status = dataset->reader->scan(probe->arena, file, wanted, error);
    arena_release(file->scratch);
    crashes_clear_deadline(deadline);
    crashes_blame(NULL);
    // The netCDF library replaces the handler of HDF5's errors.
    hdf5_start();
    if (status != STATUS_OK)
        error_add_context(error, "cannot read %s", dataset->file);
    return status == STATUS_OK;
}
