// Names from NumPy, SciPy and MATLAB that lapipe lacks, and what to write in their place.
#pragma once

#include "base/nearest.h"
#include "base/text.h"

// Says whose function this is, with a recipe if there is one. Empty for a name that is not known.
Label foreign_function_hint(const char *name);

// The function of NumPy or SciPy that is nearer to what was typed than the best so far. Empty if
// there is none.
Label foreign_nearer_function(Nearest nearest);

// For a constant such as NaN, or NULL.
const char *foreign_constant_hint(const char *name);

// For a method or attribute of NumPy's or SciPy's arrays, and for a method of a ufunc, such as
// `outer`; or NULL.
const char *foreign_method_hint(const char *name);
const char *foreign_ufunc_hint(const char *name);

// For foreign.c: lines of names with spaces between them, then NULL.
extern const char *const foreign_numpy_names[];
extern const char *const foreign_scipy_names[];
