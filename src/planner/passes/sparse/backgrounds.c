// What a formula is where its sparse inputs have no entry. Zero times a line is zero, and NaN where
// the line is not finite; keeping those two apart lets rows and columns both be scaled.
#include "ir/digest.h"
#include "planner/passes/sparse/lowering.h"

#include <math.h>

enum { MAX_REGIONS = 8 };

const Value *sparse_apply(Graph *graph, ScalarOp op, DType dtype, const Value *const *arguments) {
    return op == SCALAR_CAST ? build_cast(graph, arguments[0], (Type){dtype})
                             : build_scalar(graph, op, arguments);
}

static bool is_constant(const Background *background, Scalar *constant) {
    return background->usual && background->regions.count == 0 &&
           value_constant(background->usual, constant);
}

static bool are_same_constant(const Value *a, const Value *b) {
    Scalar constants[2];
    return a && b && value_constant(a, &constants[0]) && value_constant(b, &constants[1]) &&
           (scalar_identical(constants[0], constants[1]) || (value_is_zero(a) && value_is_zero(b)));
}

static const Value *as_line(Graph *graph, Scalar constant) {
    return build_full(graph, &(Shape){2, {1, 1}}, (Type){constant.dtype}, constant);
}

bool background_is_nan_in_regions(const Background *background) {
    return background->regions.count == 0 ||
           wide_is_nan(background->unusual.value, dtype_kind(background->unusual.dtype));
}

// Regions of whole rows are joined, and so are those of whole columns. Lists are shared, so this
// makes a new one.
static GapRegions with_region(Graph *graph, GapRegions regions, GapRegion added) {
    GapRegions all = {0};
    LIST_EXTEND(graph->arena, all, regions);
    LIST_EACH(region, all) {
        if (region->lines[0] == added.lines[0] && region->lines[1] == added.lines[1])
            return regions;
        for (int axis = 0; axis < 2; axis++)
            if (!region->lines[!axis] && !added.lines[!axis]) {
                region->lines[axis] = build_or(graph, region->lines[axis], added.lines[axis]);
                return all;
            }
    }
    LIST_PUSH(graph->arena, all, added);
    return all;
}

static GapRegion restricted(Graph *graph, GapRegion region, const Value *line) {
    int axis = line_runs_along(line, 1) ||
               (!line_runs_along(line, 0) && !region.lines[0] && region.lines[1]);
    region.lines[axis] = region.lines[axis] ? build_and(graph, region.lines[axis], line) : line;
    return region;
}

void background_add_region(Graph *graph, Background *background, const Value *line) {
    background->regions =
        with_region(graph, background->regions, restricted(graph, (GapRegion){0}, line));
}

Background background_flattened(Graph *graph, Background background) {
    const Value *usual = background.usual;
    LIST_EACH(region, background.regions) {
        const Value *const *lines = region->lines;
        Axes axes = usual ? shape_long_axes(usual->shape) : axes_all(2);
        for (int axis = 0; axis < 2; axis++)
            axes |= lines[axis] ? shape_long_axes(lines[axis]->shape) : 0;
        if (axes == axes_all(2))
            return (Background){0};
        const Value *inside =
            lines[0] && lines[1] ? build_and(graph, lines[0], lines[1]) : lines[!lines[0]];
        usual = build_where(graph, inside, as_line(graph, background.unusual), usual);
    }
    return (Background){usual};
}

// The usual part alone. The zeros of a background have no sign, so what would show it is unknown.
static const Value *usual_of(Graph *graph, ScalarOp op, DType dtype, const Background *operands) {
    const Value *lines[SCALAR_MAX_ARITY] = {0};
    Axes axes = 0;
    for (int i = 0; i < scalar_ops[op].arity; i++) {
        lines[i] = operands[i].usual;
        axes |= lines[i] ? shape_long_axes(lines[i]->shape) : axes_all(2);
    }
    if (op == SCALAR_WHERE && are_same_constant(lines[1], lines[2]))
        return lines[1];
    if (axes == axes_all(2) || op == SCALAR_ARCTAN2 ||
        (op == SCALAR_DIVIDE && value_is_zero(lines[1])))
        return NULL;
    const Value *usual = sparse_apply(graph, op, dtype, lines);
    Scalar constant;
    bool is_pole = op != SCALAR_WHERE && op != SCALAR_CAST && value_constant(usual, &constant) &&
                   isinf(scalar_as_real(constant));
    return is_pole ? NULL : usual;
}

// An operand that decides the result alone, or NULL.
static const Background *deciding_operand(ScalarOp op, DType dtype, const Background *operands) {
    Scalar constant;
    if (op == SCALAR_WHERE && is_constant(operands, &constant))
        return &operands[constant.value.integer ? 1 : 2];
    if (op == SCALAR_WHERE && operands[1].regions.count + operands[2].regions.count == 0 &&
        are_same_constant(operands[1].usual, operands[2].usual))
        return &operands[1];
    bool keeps_zero = op == SCALAR_AND || (op == SCALAR_MULTIPLY && !dtype_is_inexact(dtype));
    bool keeps_one = op == SCALAR_OR && dtype == DTYPE_BOOL;
    for (int i = 0; (keeps_zero || keeps_one) && i < 2; i++)
        if (is_constant(&operands[i], &constant) && scalar_is(constant, keeps_one))
            return &operands[i];
    return NULL;
}

// Each side's regions hold where it is chosen.
static bool try_choice(Graph *graph, DType dtype, const Background *operands, Background *result) {
    const Background *sides = operands + 1;
    if (!operands->usual || operands->regions.count > 0 ||
        (sides[0].regions.count > 0 && sides[1].regions.count > 0 &&
         !scalar_identical(sides[0].unusual, sides[1].unusual)))
        return false;
    *result = (Background){usual_of(graph, SCALAR_WHERE, dtype, operands),
                           .unusual = sides[sides[0].regions.count == 0].unusual};
    for (int side = 0; side < 2; side++)
        LIST_EACH(region, sides[side].regions)
            result->regions = with_region(
                graph, result->regions,
                restricted(graph, *region,
                           side == 0 ? operands->usual : build_not(graph, operands->usual)));
    return true;
}

// Of two operands.
static GapRegions joined_regions(Graph *graph, const Background *operands) {
    GapRegions regions = operands[0].regions;
    LIST_EACH(region, operands[1].regions)
        regions = with_region(graph, regions, *region);
    return regions;
}

static Scalar nan_of(DType dtype) {
    return scalar_convert(scalar_complex(NAN, NAN), dtype);
}

// Arithmetic gives NaN wherever an operand has it.
static bool try_arithmetic(Graph *graph, ScalarOp op, DType dtype, const Background *operands,
                           Background *result) {
    bool scales = op == SCALAR_MULTIPLY || op == SCALAR_DIVIDE;
    if (!dtype_is_inexact(dtype) || !(scales || op == SCALAR_ADD || op == SCALAR_SUBTRACT ||
                                      op == SCALAR_MINIMUM || op == SCALAR_MAXIMUM))
        return false;
    if (!background_is_nan_in_regions(&operands[0]) || !background_is_nan_in_regions(&operands[1]))
        return false;
    *result = (Background){usual_of(graph, op, dtype, operands), joined_regions(graph, operands),
                           nan_of(dtype)};
    for (int i = 0; scales && result->usual && !value_is_constant(result->usual) && i < 2; i++)
        if (value_is_zero(operands[i].usual)) {
            background_add_region(graph, result, build_is_nan(graph, result->usual));
            result->usual = operands[i].usual;
        }
    return true;
}

// Where all the operands that are not constant have the same regions, so has the result.
static bool try_same_regions(Graph *graph, ScalarOp op, DType dtype, const Background *operands,
                             Background *result) {
    Scalar unusual[SCALAR_MAX_ARITY] = {0};
    GapRegions regions = {0};
    for (int i = 0; i < scalar_ops[op].arity; i++) {
        if (is_constant(&operands[i], &unusual[i]))
            continue;
        if (operands[i].regions.count == 0 ||
            (regions.count > 0 && regions.items != operands[i].regions.items))
            return false;
        regions = operands[i].regions;
        unusual[i] = operands[i].unusual;
    }
    *result = (Background){usual_of(graph, op, dtype, operands), regions,
                           scalar_op_fold(op, unusual, dtype)};
    if (are_same_constant(result->usual, as_line(graph, result->unusual)))
        result->regions = (GapRegions){0};
    return true;
}

// A background that is NaN in its regions, as a product of two lines. Either may be NULL for 1.
static bool find_factors(const Background *background, const Value **factors) {
    const Value *usual = background->usual;
    int axis = usual && line_runs_along(usual, 1);
    factors[axis] = usual ? usual : background->factors[axis];
    factors[!axis] = usual ? NULL : background->factors[!axis];
    return factors[axis] && background_is_nan_in_regions(background);
}

// Products and quotients of lines along both axes, such as outer(d, d). Zero takes their factors
// one after the other.
static bool try_factors(Graph *graph, ScalarOp op, DType dtype, const Background *operands,
                        Background *result) {
    const Value *factors[2][2];
    bool multiplies = op == SCALAR_MULTIPLY || (op == SCALAR_AND && dtype == DTYPE_BOOL);
    if (!(multiplies || op == SCALAR_DIVIDE) || !find_factors(&operands[0], factors[0]) ||
        !find_factors(&operands[1], factors[1]) || !(factors[0][0] || factors[1][0]) ||
        !(factors[0][1] || factors[1][1]) ||
        (operands[0].usual && operands[1].usual &&
         !(value_varying_axes(operands[0].usual) && value_varying_axes(operands[1].usual))))
        return false;
    *result = (Background){.regions = joined_regions(graph, operands), .unusual = nan_of(dtype)};
    for (int zero = 0; zero < 1 + multiplies; zero++) {
        if (!operands[zero].usual || !value_is_zero(operands[zero].usual))
            continue;
        result->usual = operands[zero].usual;
        for (int axis = 0; axis < 2; axis++)
            if (factors[!zero][axis])
                *result = background_of(graph, op, dtype,
                                        (Background[]){*result, {factors[!zero][axis]}});
        return true;
    }
    const Value *one = as_line(graph, scalar_convert(scalar_integer(1), dtype));
    for (int axis = 0; axis < 2; axis++)
        result->factors[axis] = build_binary(graph, op, factors[0][axis] ? factors[0][axis] : one,
                                             factors[1][axis] ? factors[1][axis] : one);
    return true;
}

// A function that takes a product factor by factor. A root is NaN where their signs differ.
static bool try_each_factor(Graph *graph, ScalarOp op, DType dtype, const Background *operands,
                            Background *result) {
    Scalar exponent = scalar_real(0.5);
    const Value *const *factors = operands->factors;
    bool is_power =
        op == SCALAR_SQRT || (op == SCALAR_POWER && is_constant(&operands[1], &exponent));
    double power = scalar_as_real(exponent);
    if (!factors[0] || !dtype_is_inexact(dtype) ||
        !(op == SCALAR_CAST ||
          (is_power && !dtype_is_complex(dtype) && isfinite(power) && power != 0)))
        return false;
    bool is_root = is_power && power != floor(power);
    *result = (Background){.regions = operands->regions, .unusual = nan_of(dtype)};
    const Value *zero = build_integer(graph, 0);
    for (int axis = 0; axis < 2; axis++) {
        const Value *factor = is_root ? build_abs(graph, factors[axis]) : factors[axis];
        result->factors[axis] = sparse_apply(
            graph, op, dtype, (const Value *[SCALAR_MAX_ARITY]){factor, operands[1].usual});
        GapRegion opposite = {0};
        opposite.lines[axis] = build_less(graph, factors[axis], zero);
        opposite.lines[!axis] = build_less(graph, zero, factors[!axis]);
        result->regions = is_root ? with_region(graph, result->regions, opposite) : result->regions;
    }
    return true;
}

Background background_of(Graph *graph, ScalarOp op, DType dtype, const Background *operands) {
    const Background *deciding = deciding_operand(op, dtype, operands);
    if (deciding)
        return *deciding;
    Background result;
    if (try_factors(graph, op, dtype, operands, &result) ||
        try_each_factor(graph, op, dtype, operands, &result))
        return result;
    if ((op == SCALAR_WHERE && try_choice(graph, dtype, operands, &result)) ||
        try_same_regions(graph, op, dtype, operands, &result) ||
        try_arithmetic(graph, op, dtype, operands, &result))
        return result.usual && result.regions.count <= MAX_REGIONS ? result : (Background){0};
    Background flat[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < scalar_ops[op].arity; i++)
        flat[i] = background_flattened(graph, operands[i]);
    return (Background){usual_of(graph, op, dtype, flat)};
}
