#include "planner/frontend/functions/function.h"

#include "parser/foreign.h"
#include "planner/frontend/functions/ops.h"

#include <string.h>

const Family function_families[] = {
    {"level-3 BLAS", level3_functions},
    {"solvers", solver_functions},
    {"decompositions", decomposition_functions},
    {"products", product_functions},
    {"parts", part_functions},
    {"norms", norm_functions},
    {"elementwise", math_functions},
    {"special functions", special_functions},
    {"reductions", reduction_functions},
    {"statistics", statistics_functions},
    {"sampled functions", sample_functions},
    {"scans and order", order_functions},
    {"Fourier", fourier_functions},
    {"shape", shape_functions},
    {"rearrangements", rearrangement_functions},
    {"constructors", constructor_functions},
    {"random numbers", random_functions},
    {0},
};

const Function *function_find(const char *name) {
    for (const Family *family = function_families; family->name; family++)
        for (const Function *function = family->functions; function->name; function++)
            if (strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

Label function_hint(Nearest nearest) {
    Label hint = foreign_function_hint(nearest.typed);
    if (hint.chars[0])
        return hint;
    for (const Family *family = function_families; family->name; family++)
        for (const Function *function = family->functions; function->name; function++)
            nearest_offer(&nearest, function->name);
    Label foreign = foreign_nearer_function(nearest);
    if (foreign.chars[0])
        return foreign_function_hint(foreign.chars);
    if (nearest.best)
        label_append(&hint, "did you mean '%s'?", nearest.best);
    return hint;
}

int function_parameter_count(const Function *function) {
    int count = 0;
    while (count < FUNCTION_MAX_PARAMETERS && function->parameters[count].name)
        count++;
    return count;
}

int function_positional_count(const Function *function) {
    int count = 0;
    while (count < function_parameter_count(function) && !function->parameters[count].keyword_only)
        count++;
    return count;
}

int function_result_count(const Function *function) {
    int count = 1;
    while (function->results[count])
        count++;
    return count;
}

int function_parameter_index(const Function *function, const char *name) {
    for (int i = 0; i < function_parameter_count(function); i++)
        if (strcmp(function->parameters[i].name, name) == 0)
            return i;
    return -1;
}

const Argument *call_argument(const Call *call, const char *name) {
    static const Argument absent = {.word = -1};
    int index = function_parameter_index(call->function, name);
    return index < 0 ? &absent : &call->arguments[index];
}
