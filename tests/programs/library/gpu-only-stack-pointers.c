/* AMD's pointers to the stack and to shared memory have four bytes, in a struct and as integers too. flang
   packs them into the arguments of its loops' bodies. */
#include "check.h"

#ifdef __AMDGCN__
#define IN(space) __attribute__((address_space(space)))
typedef uint32_t word;
#else
#define IN(space)
typedef uintptr_t word;
#endif

struct packed {
  long IN(5) *first;
  long IN(5) *second;
  int tag;
  long IN(3) *shared;
};

#pragma omp begin declare target
__attribute__((noinline, optnone)) static void fill(struct packed *to, long *x, long *y, long *z) {
  *to = (struct packed){(long IN(5) *)x, (long IN(5) *)y, 300, (long IN(3) *)z};
}

__attribute__((noinline)) static long sum(struct packed *from, word *words) {
  return *from[1].first + *from[1].second + from[1].tag + *from[1].shared + *(long IN(5) *)words[1];
}
#pragma omp end declare target

int main(void) {
  long got = 0;
#pragma omp target teams num_teams(1) ompx_dyn_cgroup_mem(8) map(from : got)
  {
    long *z = llvm_omp_target_dynamic_shared_alloc();
    *z = 5000;
#pragma omp parallel num_threads(1)
    {
      long *x = __builtin_alloca(16), *y = x + 1;
      struct packed *pair = __builtin_alloca(2 * sizeof *pair);
      *x = 40, *y = 2;
      fill(pair + 1, x, y, z);
      got = sum(pair, (word *)(pair + 1));
    }
  }
  CHECK(got == 5344);
  puts("ok");
}
