// `SYCL_EXTERNAL` functions. `twist` imports `bend` from a third object.
#include "builtins.h"

float bend(float);

#ifdef FACTOR
float twist(float x) { return bend(x) * FACTOR; }

// An unrelated kernel with the name of the one that calls `twist`.
extern "C" void call(float *values) { values[global_id()] = -1; }
#else
float bend(float x) { return B(sqrt_f32)(x); }
#endif
