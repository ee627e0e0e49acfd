// The builtins that these kernels call, with the signatures that AdaptiveCpp's headers give them.
#include <stdint.h>

#define B(name) __acpp_sscp_##name
#define LOCAL __attribute__((address_space(3)))

enum Scope { ITEM, SUB_GROUP, GROUP, DEVICE, SYSTEM };
enum Order { RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST };
enum Space { IN_GLOBAL, IN_LOCAL };
enum Operation { PLUS, MULTIPLY, MINIMUM, MAXIMUM };

#define AXES(name) uint64_t B(get_##name##_x)(), B(get_##name##_y)(), B(get_##name##_z)();
#define UPDATE(name, type) type B(atomic_##name)(Space, Order, Scope, type *, type);

extern "C" {
AXES(local_id) AXES(group_id) AXES(local_size) AXES(num_groups)
LOCAL void *B(get_dynamic_local_memory)();
void B(work_group_barrier)(Scope, Order), B(sub_group_barrier)(Scope, Order), B(print)(const char *);
uint32_t B(get_subgroup_local_id)(), B(get_subgroup_size)(), B(get_subgroup_max_size)();
uint32_t B(get_subgroup_id)(), B(get_num_subgroups)();
int32_t B(work_group_reduce_i32)(Operation, int32_t), B(sub_group_reduce_i32)(Operation, int32_t);
float B(work_group_reduce_f32)(Operation, float);
int64_t B(work_group_broadcast_i64)(int32_t, int64_t), B(sub_group_broadcast_i64)(int32_t, int64_t);
bool B(work_group_any)(bool), B(work_group_all)(bool), B(if_global_sizes_fit_in_int)();

UPDATE(fetch_add_i32, int32_t) UPDATE(fetch_sub_i64, int64_t) UPDATE(fetch_min_i32, int32_t)
UPDATE(fetch_max_u32, uint32_t) UPDATE(fetch_xor_i32, int32_t) UPDATE(fetch_add_u8, uint8_t)
UPDATE(fetch_add_f32, float) UPDATE(fetch_max_f32, float) UPDATE(exchange_i32, int32_t)
int32_t B(atomic_load_i32)(Space, Order, Scope, int32_t *);
bool B(cmp_exch_weak_i32)(Space, Order, Order, Scope, int32_t *, int32_t *, int32_t);

double B(sin_f64)(double), B(log_f64)(double), B(cospi_f64)(double), B(rsqrt_f64)(double);
double B(pow_f64)(double, double), B(maxmag_f64)(double, double), B(pown_f64)(double, int32_t);
double B(rootn_f64)(double, int64_t), B(ldexp_f64)(double, int64_t), B(frexp_f64)(double, int32_t *);
double B(fract_f64)(double, double *), B(lgamma_r_f64)(double, int32_t *);
float B(sqrt_f32)(float), B(native_exp_f32)(float);
// `std::ilogb` is renamed to the builtin, and keeps this signature.
int32_t B(ilogb_f64)(double), B(isnormal_f64)(double);
uint16_t B(half_mul)(uint16_t, uint16_t);
uint32_t B(clz_u32)(uint32_t);

int32_t B(jit_reflect_compiler_backend)(), B(jit_reflect_target_arch)();
int32_t B(s2_reflect_target_vendor_id)(), B(jit_reflect_clock_rate)();
bool B(jit_reflect_target_is_cpu)(), B(jit_reflect_knows_target_arch)(), B(jit_reflect_knows_clock_rate)();
}

uint64_t __spirv_BuiltInGlobalInvocationId(int);

// Newer releases ask which back end they are on, and only SPIR-V's has the function.
inline uint64_t global_id() {
  if (B(jit_reflect_compiler_backend)() == 0) return __spirv_BuiltInGlobalInvocationId(0);
  return B(get_group_id_x)() * B(get_local_size_x)() + B(get_local_id_x)();
}
