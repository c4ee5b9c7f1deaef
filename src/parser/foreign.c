#include "parser/foreign.h"

#include <string.h>

typedef struct Recipe {
    const char *call;
    const char *expression;
    const char *condition; // under which the two agree, or NULL
    const char *step;      // that the expression needs, or NULL
} Recipe;

#define VECTOR "for a vector"
#define MATRICES "for matrices"
#define REAL "for real numbers"
#define DEFINITE "for a Hermitian positive definite S"
#define HERMITIAN "for a Hermitian S"

// tests/cli/test_suggestions.py runs each against the call. In them x and y are vectors, A and B
// square matrices, X any matrix, S a definite one, and n a count.
static const Recipe recipes[] = {
    {"absolute(x)", "abs(x)"},
    {"acos(x)", "arccos(x)"},
    {"add(x, y)", "x + y"},
    {"amax(x)", "max(x)"},
    {"amin(x)", "min(x)"},
    {"asarray(x)", "array(x)"},
    {"asin(x)", "arcsin(x)"},
    {"atan(x)", "arctan(x)"},
    {"atan2(y, x)", "arctan2(y, x)"},
    {"average(x, weights=y)", "sum(x * y) / sum(y)", VECTOR},
    {"cbrt(x)", "sign(x) * abs(x) ** (1 / 3)"},
    {"chdtri(1, x)", "ndtri(x / 2) ** 2"},
    {"chol(S)", "cholesky(S, upper=true)", "for MATLAB's factor"},
    {"concat([A, B])", "concatenate([A, B])"},
    {"conjugate(x)", "conj(x)"},
    {"convolve(x, y)", "irfft(rfft(x, s) * rfft(y, s), s)", REAL, "s: len(x) + len(y) - 1"},
    {"correlate(x, y, 'full')", "irfft(rfft(x, s) * rfft(y[::-1], s), s)", REAL,
     "s: len(x) + len(y) - 1"},
    {"cosm(S)", "(V * cos(w)) @ V.H", HERMITIAN, "w, V: eigh(S)"},
    {"count_nonzero(x)", "sum(x != 0)"},
    {"digitize(x, y)", "searchsorted(y, x, side=right)", "for a rising y"},
    {"divide(x, y)", "x / y"},
    {"exp2(x)", "2.0 ** x"},
    {"expand_dims(x, 1)", "x[:, None]"},
    {"fabs(x)", "abs(x)"},
    {"fliplr(X)", "X[:, ::-1]"},
    {"flipud(X)", "X[::-1]"},
    {"float(n)", "astype(n, float64)"},
    {"full_like(x, n)", "n * ones_like(x)"},
    {"gammaln(x)", "lgamma(x)"},
    {"geomspace(2, 5, n)", "exp(linspace(log(2), log(5), n))"},
    {"identity(n)", "eye(n)"},
    {"inner(x, y)", "dot(x, y)", "for vectors"},
    {"int(n)", "astype(n, int64)"},
    {"inverse(A)", "inv(A)"},
    {"k0(x)", "kv(0, x)"},
    {"k1(x)", "kv(1, x)"},
    {"length(x)", "x.shape[0]", VECTOR},
    {"linsolve(A, y)", "solve(A, y)", "for a square A"},
    {"ln(x)", "log(x)"},
    {"logical_and(x, y)", "(x != 0) & (y != 0)"},
    {"logical_not(x)", "x == 0"},
    {"logical_or(x, y)", "(x != 0) | (y != 0)"},
    {"logm(S)", "(V * log(w)) @ V.H", DEFINITE, "w, V: eigh(S)"},
    {"matmul(A, B)", "A @ B"},
    {"mldivide(A, y)", "solve(A, y)", "for a square A"},
    {"mod(x, y)", "x % y"},
    {"multiply(x, y)", "x * y"},
    {"polyfit(x, y, n)", "lstsq(x[:, None] ** arange(n, -1, -1), y)"},
    {"polyval(y, x)", "x[:, None] ** arange(len(y))[::-1] @ y", "for vectors"},
    {"pow(x, y)", "x ** y"},
    {"power(x, y)", "x ** y"},
    {"ptp(x)", "max(x) - min(x)"},
    {"rint(x)", "round(x)"},
    {"sinc(x)", "where(x == 0, 1, sin(pi * x) / (pi * x))"},
    {"sinm(S)", "(V * sin(w)) @ V.H", HERMITIAN, "w, V: eigh(S)"},
    {"size(A)", "A.shape[0] * A.shape[1]", "for a matrix"},
    {"softmax(x)", "e / sum(e)", NULL, "e: exp(x - max(x))"},
    {"sqr(x)", "x * x"},
    {"sqrtm(S)", "(V * sqrt(w)) @ V.H", DEFINITE, "w, V: eigh(S)"},
    {"square(x)", "x * x"},
    {"subtract(x, y)", "x - y"},
    {"trunc(x)", "sign(x) * floor(abs(x))"},
};

#define NO_CONVERSION "leave it out: lapipe chooses between sparse and dense itself"
#define FIXED_SIZES "sizes are fixed before the run: write argsort(~mask)[:k] for the first k"

typedef struct Remark {
    const char *name, *text;
} Remark;

static const Remark function_remarks[] = {
    {"argwhere", FIXED_SIZES},
    {"coo_matrix", NO_CONVERSION},
    {"csc_matrix", NO_CONVERSION},
    {"csr_matrix", NO_CONVERSION},
    {"diag_indices", "add the step 'i: arange(n)' and write A[i, i]"},
    {"diags", "for one diagonal, write diag(x)"},
    {"eigsh", "write eigh(A, subset_by_index=(0, k - 1)) for the k lowest pairs"},
    {"empty", "write zeros(shape)"},
    {"empty_like", "write zeros_like(x)"},
    {"expm_multiply", "write expm(A) @ x, or for a large sparse A sum the series in a loop"},
    {"flatnonzero", FIXED_SIZES},
    {"nonzero", FIXED_SIZES},
    {"spsolve",
     "write solve(A, b), or for a large sparse A an iteration such as conjugate gradients"},
    {"svds", "write svd(A, k=k)"},
    {0},
};

static const Remark method_remarks[] = {
    {"A1", "a sum along an axis is a vector already"},
    {"dot", "write x @ y"},
    {"item", "a scalar needs no conversion"},
    {"multiply", "write x * y, which is elementwise for a sparse matrix too"},
    {"nnz", "write sum(x != 0)"},
    {"power", "write x ** y"},
    {"toarray", NO_CONVERSION},
    {"tocsc", NO_CONVERSION},
    {"tocsr", NO_CONVERSION},
    {"todense", NO_CONVERSION},
    {0},
};

static const Remark ufunc_remarks[] = {
    {"accumulate", "there are cumsum and cumprod; for a running minimum, loop over k with "
                   "x: minimum(x, x[maximum(arange(len(x)) - 2 ** k, 0)])"},
    {"at", "write x.at[i].add(y)"},
    {"outer", "broadcast, as in x[:, None] + y"},
    {"reduce", "write sum, prod, min, max, any, all or logsumexp"},
    {0},
};

static const Remark constant_remarks[] = {
    {"Inf", "write inf"},
    {"NaN", "write nan"},
    {"end", "the last index is -1, and a slice to the end is x[i:]"},
    {"newaxis", "write None, as in x[:, None]"},
    {0},
};

static const char *find_remark(const Remark *remarks, const char *name) {
    while (remarks->name && strcmp(remarks->name, name) != 0)
        remarks++;
    return remarks->text;
}

static const Recipe *find_recipe(const char *name) {
    size_t length = strlen(name);
    for (const Recipe *recipe = recipes; recipe < recipes + COUNT_OF(recipes); recipe++)
        if (strncmp(recipe->call, name, length) == 0 && recipe->call[length] == '(')
            return recipe;
    return NULL;
}

// Goes through one of the lists of names.
typedef struct Cursor {
    const char *const *line;
    size_t offset;
    Label name;
} Cursor;

static bool advance(Cursor *cursor) {
    if (!*cursor->line)
        return false;
    const char *name = *cursor->line + cursor->offset;
    size_t length = strcspn(name, " ");
    memcpy(cursor->name.chars, name, length);
    cursor->name.chars[length] = '\0';
    cursor->offset = name[length] ? cursor->offset + length + 1 : 0;
    cursor->line += !name[length];
    return true;
}

static const struct {
    const char *name;
    const char *const *functions;
} libraries[] = {{"NumPy", foreign_numpy_names}, {"SciPy", foreign_scipy_names}};

static const char *library_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        for (Cursor cursor = {libraries[i].functions}; advance(&cursor);)
            if (strcmp(cursor.name.chars, name) == 0)
                return libraries[i].name;
    return NULL;
}

Label foreign_function_hint(const char *name) {
    const char *library = library_of(name);
    const Recipe *recipe = find_recipe(name);
    const char *remark = find_remark(function_remarks, name);
    Label hint = {0};
    if (library)
        label_append(&hint, "%s has %s, but lapipe does not", library,
                     recipe ? recipe->call : name);
    else if (recipe)
        label_append(&hint, "lapipe has no %s", recipe->call);
    if (remark)
        label_append(&hint, "; %s", remark);
    if (!recipe)
        return hint;
    label_append(&hint, "; %s%s", recipe->condition ? recipe->condition : "",
                 recipe->condition ? ", " : "");
    if (recipe->step)
        label_append(&hint, "add the step '%s' and ", recipe->step);
    label_append(&hint, "write %s", recipe->expression);
    return hint;
}

Label foreign_nearer_function(Nearest nearest) {
    Label best = {0};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        for (Cursor cursor = {libraries[i].functions}; advance(&cursor);)
            if (nearest_offer(&nearest, cursor.name.chars))
                best = cursor.name;
    return best;
}

const char *foreign_constant_hint(const char *name) {
    return find_remark(constant_remarks, name);
}

const char *foreign_method_hint(const char *name) {
    return find_remark(method_remarks, name);
}

const char *foreign_ufunc_hint(const char *name) {
    return find_remark(ufunc_remarks, name);
}
