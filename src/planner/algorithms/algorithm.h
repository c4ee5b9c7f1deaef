// An algorithm is one way to compute a primitive. Each is defined in the folder of its family, and
// has one row in table.h. It is either a leaf, which a backend launches, or an expansion into other
// nodes.
#pragma once

#include "ir/machine.h"
#include "ir/operation.h"
#include "planner/algorithms/layouts.h"

// What a choice depends on besides the operation.
typedef struct Conditions {
    const Machine *machine;
    const struct Algorithm *forced; // wherever it applies; or NULL
    int64_t block_bytes;            // to which arrays will be cut if the job is streamed; else 0
    bool as_written;                // the job asks for the plain library calls
} Conditions;

// What algorithms are compared by.
typedef struct Price {
    double seconds;
    double bytes; // that one device must hold at once, however the work is split
} Price;

struct Estimate;
struct Expansion;
struct TiledMatrix;

typedef struct Algorithm {
    const char *name;
    Primitive primitive;
    // Whether it can compute the operation at all. NULL for always.
    bool (*applies)(const Operation *operation, const Conditions *conditions);
    // A measured crossover, for where the cost model is too coarse: the algorithm is chosen where
    // this holds, and nowhere else. NULL leaves the choice to the costs.
    bool (*is_fastest)(const Operation *operation);

    // A leaf's cost; see Effort. A NULL function counts as 0.
    double (*flops)(const Operation *operation);
    double (*waits)(const Operation *operation);
    double efficiency;
    double (*efficiency_of)(const Operation *operation); // if that depends on the shape
    double cpu_efficiency; // of LAPACK's routine, which has no waits; 0 if it is priced alike
    // In place of those five, if it depends on the network.
    struct Estimate (*cost)(const Operation *operation, const Machine *machine);
    // An upper bound in bytes, which the backend confirms with its libraries before it computes.
    int64_t (*workspace)(const Operation *operation);

    // What the backend launches for a leaf, and what that needs.
    Leaf leaf;
    const Layouts *layouts; // NULL takes any views
    bool needs_host;
    // Whether the library may take memory as it is captured, which CUDA allows in no body.
    bool (*allocates)(const Operation *operation);
    bool uses_symmetry;  // it computes one triangle of a gemm that is marked `symmetric`
    const char *rewrite; // what `plan` lists among the rewrites, unless it is the plain call
    GramCut (*gram_cut)(const Operation *operation);

    // An expansion; expansion.h has the contract of each function.
    Price (*price)(const Operation *operation, const Conditions *conditions); // NULL: as a leaf's
    void (*expand)(struct Expansion *expansion);
    const struct Value *(*guard)(struct Expansion *expansion); // NULL if it cannot fail
    const struct Algorithm *fallback;                          // which runs if the guard fails
    bool guards_members; // the members that pass keep their values when the fallback runs
    bool is_fallback;    // it continues another's work, and is never chosen itself
    void (*finish)(struct Expansion *expansion);

    // An expansion that pass_split makes, if it cuts the matrix itself; see tiles.h.
    void (*factor_tiles)(struct TiledMatrix *matrix);
} Algorithm;

#define ALGORITHM(name) extern const Algorithm name;
#include "planner/algorithms/table.h"
#undef ALGORITHM

// The algorithm called "primitive.name", or NULL.
const Algorithm *algorithm_named(const char *name);

// Of the algorithms that apply, the forced one, or else the fastest of those that fit in memory.
const Algorithm *algorithm_choose(const Operation *operation, const Conditions *conditions);

// The same among the leaves alone. NULL for a whole operation.
const Algorithm *algorithm_choose_leaf(const Operation *operation, const Conditions *conditions);

// The price of the best algorithm for a call, with its members spread over the devices.
Price algorithm_price(const Operation *call, const Conditions *conditions);

// The price of the best call of a primitive on a matrix, for an expansion to add up. The call's
// other arrays count as having the same shape, and its members as spread over the devices.
Price algorithm_price_call(Primitive primitive, const Settings *settings, DType dtype,
                           const Shape *shape, const Conditions *conditions);

// The last of the primitive's algorithms that can be chosen, which applies to every call.
const Algorithm *algorithm_general(Primitive primitive);

// The primitive's algorithm that launches this leaf, or NULL.
const Algorithm *algorithm_of_leaf(Primitive primitive, Leaf leaf);

// The algorithm by which a bundle would run the operation faster than a launch, or NULL.
const Algorithm *algorithm_in_bundle(const Operation *operation);

// The algorithm that works on tiles of the matrix, or NULL.
const Algorithm *algorithm_on_tiles(Primitive primitive);
