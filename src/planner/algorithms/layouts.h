// What a leaf demands of how its operands and results are stored. pass_choose_layouts meets it.
#pragma once

#include "ir/leaf.h"

typedef enum Layout {
    LAYOUT_STRIDED, // any view
    LAYOUT_DENSE,   // row-major without gaps
    LAYOUT_MATRIX,  // a leading dimension and one batch stride
    LAYOUT_EITHER,  // a result without gaps, whose order the backend finds from its strides
} Layout;

typedef struct OperandRule {
    Layout layout;
    unsigned forms;       // those accepted, for LAYOUT_MATRIX
    bool has_even_offset; // if it is real
} OperandRule;

struct Operation;
typedef struct Layouts {
    OperandRule operands[PRIMITIVE_MAX_OPERANDS];
    Layout results[PRIMITIVE_MAX_RESULTS];
    bool one_form; // the first two operands must be stored alike
} Layouts;

#define ANY_MATRIX                                                                                 \
    { LAYOUT_MATRIX, FORM_ANY }
#define PLAIN_MATRIX                                                                               \
    { LAYOUT_MATRIX, FORM_PLAIN }
#define SYMMETRIC_MATRIX                                                                           \
    { LAYOUT_MATRIX, FORM_SYMMETRIC }
#define DENSE_ARRAY                                                                                \
    { LAYOUT_DENSE }

// A plain matrix -> a plain matrix and two dense arrays, as most of LAPACK has it.
extern const Layouts layouts_of_factorisation;

// A plain matrix and a dense array -> a plain matrix.
extern const Layouts layouts_of_reflectors;

// Those of cuBLAS.
extern const Layouts layouts_of_gemm, layouts_of_syrk, layouts_of_trsm;

// Dense arrays throughout.
extern const Layouts layouts_dense;

// The rule for one of `count` operands, as the settings modify it.
OperandRule layouts_rule(const Layouts *layouts, const Settings *settings, int index, int count);

// The form in which a call with a result in `order` can take the view, or 0 if it needs a copy.
Form layouts_form(const View *view, Order order, unsigned accepted);
