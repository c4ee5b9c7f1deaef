// QR, singular values and eigenvalues.
#include "planner/primitives/descriptors.h"

const PrimitiveInfo primitive_geqrf = {.name = "geqrf"};

const PrimitiveInfo primitive_orgqr = {.name = "orgqr"};

const PrimitiveInfo primitive_gesvd = {.name = "gesvd"};

const PrimitiveInfo primitive_syevd = {.name = "syevd"};

const PrimitiveInfo primitive_geev = {.name = "geev"};
