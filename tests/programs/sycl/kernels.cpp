// Kernels as AdaptiveCpp's compiler leaves them: host functions of scalars, which call builtins.
#include <assert.h>

#include "builtins.h"

float twist(float);

struct Pair {
  double weight, offset, unused;
};

template <class Name, class T> T backend_constant() {
  static T __acpp_ir_constant_v;
  return __acpp_ir_constant_v;
}
struct current_backend;

struct Guard {
  ~Guard() { ++*count; }
  int32_t *count;
};

extern "C" {
void add(float *c, const float *a, const float *b, uint64_t n) {
  uint64_t i = global_id();
  if (i < n) c[i] = a[i] + b[i];
}

void places(int32_t *out) {
  uint64_t width = B(get_num_groups_x)() * B(get_local_size_x)();
  uint64_t height = B(get_num_groups_y)() * B(get_local_size_y)();
  uint64_t y = B(get_group_id_y)() * B(get_local_size_y)() + B(get_local_id_y)();
  uint64_t z = B(get_group_id_z)() * B(get_local_size_z)() + B(get_local_id_z)();
  out[(z * height + y) * width + global_id()] +=
      B(get_num_groups_z)() * 1000000 + z * 10000 + y * 100 + global_id();
}

// A local accessor is an offset into the group's memory.
void reduce(uint64_t offset, const int32_t *in, int32_t *total) {
  LOCAL int32_t *sums = (LOCAL int32_t *)((LOCAL char *)B(get_dynamic_local_memory)() + offset);
  uint64_t own = B(get_local_id_x)();
  sums[own] = in[global_id()];
  for (uint64_t half = B(get_local_size_x)() / 2; half > 0; half /= 2) {
    B(work_group_barrier)(GROUP, ACQ_REL);
    if (own < half) sums[own] += sums[own + half];
  }
  if (own == 0) B(atomic_fetch_add_i32)(IN_GLOBAL, RELAXED, DEVICE, total, sums[0]);
}

// It is right only if all the items have `filled` their slots, and it `waits`.
void reverse(int32_t *values, int32_t filled, int32_t waits) {
  LOCAL int32_t *tile = (LOCAL int32_t *)B(get_dynamic_local_memory)();
  int32_t own = B(get_local_id_x)();
  if (own < filled) tile[own] = own;
  if (waits) B(work_group_barrier)(GROUP, ACQ_REL);
  values[own] = tile[B(get_local_size_x)() - 1 - own];
}

// The items talk through a `restrict` pointer, which must not let accesses cross the barrier.
void rotate(int32_t *values) {
  uint64_t own = B(get_local_id_x)(), next = (own + 1) % B(get_local_size_x)();
  for (int round = 0; round < 3; round++) {
    int32_t taken = values[next];
    B(work_group_barrier)(DEVICE, SEQ_CST);
    values[own] = taken;
    B(work_group_barrier)(GROUP, ACQ_REL);
  }
}

void atomics(int32_t *ints, float *reals) {
  int32_t i = global_id();
  B(atomic_fetch_min_i32)(IN_GLOBAL, RELAXED, DEVICE, &ints[0], -i);
  B(atomic_fetch_max_u32)(IN_GLOBAL, ACQUIRE, SYSTEM, (uint32_t *)&ints[1], -i);
  B(atomic_fetch_sub_i64)(IN_GLOBAL, SEQ_CST, DEVICE, (int64_t *)&ints[2], 2);
  B(atomic_fetch_xor_i32)(IN_GLOBAL, RELEASE, DEVICE, &ints[4], i + 1);
  B(atomic_fetch_add_u8)(IN_GLOBAL, RELAXED, DEVICE, (uint8_t *)&ints[5], 1);
  B(atomic_exchange_i32)(IN_GLOBAL, ACQ_REL, DEVICE, &ints[6], 7);
  int32_t seen = B(atomic_load_i32)(IN_GLOBAL, ACQUIRE, DEVICE, &ints[7]);
  while (!B(cmp_exch_weak_i32)(IN_GLOBAL, ACQ_REL, RELAXED, DEVICE, &ints[7], &seen, seen + 3)) {}
  B(atomic_fetch_add_f32)(IN_GLOBAL, RELAXED, DEVICE, &reals[0], 0.5f);
  B(atomic_fetch_max_f32)(IN_GLOBAL, RELAXED, DEVICE, &reals[1], i);
}

void groups(int32_t *all) {
  int32_t own = B(get_local_id_x)(), *out = all + 8 * global_id();
  out[0] = B(work_group_reduce_i32)(PLUS, own);
  out[1] = B(work_group_reduce_f32)(MINIMUM, 5.0f - own);
  out[2] = B(work_group_broadcast_i64)(33, int64_t(own) << 32) >> 32;
  out[3] = B(work_group_any)(own == 3) * 10 + B(work_group_all)(own > 0);
  B(sub_group_barrier)(SUB_GROUP, ACQ_REL);
  out[4] = B(sub_group_reduce_i32)(PLUS, 1) * 100 + B(get_subgroup_size)();
  out[5] = B(sub_group_broadcast_i64)(0, int64_t(own) << 32) >> 32;
  out[6] = B(get_subgroup_id)() * B(get_subgroup_max_size)() + B(get_subgroup_local_id)();
  out[7] = B(get_num_subgroups)();
}

void math(double *out, double x) {
  int32_t exponent, sign;
  double whole;
  double results[] = {
      B(sin_f64)(x), B(log_f64)(x), B(cospi_f64)(x), B(rsqrt_f64)(x), B(pow_f64)(x, 1.5),
      B(maxmag_f64)(x, -3 * x), B(pown_f64)(-x, 3), B(rootn_f64)(-x, 3), B(ldexp_f64)(x, 4),
      B(frexp_f64)(x, &exponent), double(exponent), B(fract_f64)(-x, &whole), whole,
      B(lgamma_r_f64)(x - 3.25, &sign), double(sign), B(native_exp_f32)(x), double(B(ilogb_f64)(8 * x)),
      double(B(isnormal_f64)(x)), double(B(half_mul)(0x4000, 0x4200)), double(B(clz_u32)(x)),
      // The host's compiler turns these into an intrinsic and an instruction.
      __builtin_exp(x), __builtin_fmod(1e17, x),
  };
  for (unsigned i = 0; i < sizeof results / sizeof *results; i++) out[i] = results[i];
}

void reflect(int32_t *out) {
  out[0] = B(jit_reflect_compiler_backend)();
  out[1] = B(s2_reflect_target_vendor_id)();
  out[2] = B(jit_reflect_target_is_cpu)();
  out[3] = B(jit_reflect_knows_target_arch)() ? B(jit_reflect_target_arch)() : -1;
  out[4] = B(jit_reflect_knows_clock_rate)() ? B(jit_reflect_clock_rate)() : -1;
  out[5] = backend_constant<current_backend, int32_t>();
  out[6] = B(if_global_sizes_fit_in_int)();
}

// A constant table, an array that stays on the stack, a struct by value, and a destructor.
void memories(double *out, Pair pair, int32_t *count) {
  static const double table[] = {2, 3, 5, 7};
  static const char *const words[] = {"even\n", "odd\n"};
  Guard guard{count + global_id()};
  double own[40];
  uint64_t i = global_id();
  for (int j = 0; j < 40; j++) own[j] = table[(i + j) % 4] * B(sqrt_f32)(j * j);
  out[i] = own[i * 7 % 40] * pair.weight + pair.offset;
  if (i == 3) B(print)(words[i % 2]);
}

void scale(float *out, const float *in, float factor, int32_t shift) {
  out[global_id()] = in[global_id()] * factor + shift;
}

void call(float *values) { values[global_id()] = twist(values[global_id()]); }

int32_t B(work_group_sort_i32)(int32_t);
void sort(int32_t *values) { *values = B(work_group_sort_i32)(*values); }

int32_t B(tan_f64)(int32_t);
void misdeclared(int32_t *values) { *values = B(tan_f64)(*values); }

void check(int32_t value) { assert(value > 0); }

void dynamic(void *) {}
}
