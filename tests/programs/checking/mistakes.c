/* The mistakes that the checker must find, each with its corrected twin: `mistakes NAME [fixed]`.
   A comment `@NAME LABEL` marks the line that the report must give under that label. */
#include "check.h"

enum { N = 100 };

static int fixed;

static int *numbers(int count) {
  int *data = malloc(count * sizeof *data);
  for (int i = 0; i < count; i++) data[i] = i;
  return data;
}

static int *on_device_0(int count) {
  int *block = omp_target_alloc(count * sizeof *block, 0); /* @freed,double_free,long_copy allocated */
  CHECK(omp_target_memcpy(block, numbers(count), count * sizeof *block, 0, 0, 0, -1) == 0);
  return block;
}

static void forgotten_map(void) {
  int *data = numbers(N), last = 0;
#pragma omp target data map(to : data[0 : N]) if (fixed)
#pragma omp target map(from : last) /* @forgotten_map construct */
  last = data[N - 1];               /* @forgotten_map in kernel */
  CHECK(last == N - 1);
}

static void fault_in_libc(void) {
  int *data = numbers(N), copy[N];
  volatile size_t size = sizeof copy;
#pragma omp target data map(to : data[0 : N]) if (fixed)
#pragma omp target map(from : copy) /* @fault_in_libc construct */
  {
    memcpy(copy, data, size); /* @fault_in_libc in kernel */
    copy[0] = 7;
  }
  CHECK(copy[N - 1] == N - 1);
}

static void member_pointer(void) {
  struct {
    long count;
    int *data;
  } list = {N, numbers(N)};
  int sum = 0;
#pragma omp target data map(to : list)
#pragma omp target data map(to : list.data[0 : N]) if (fixed)
#pragma omp target teams distribute parallel for reduction(+ : sum) /* @member_pointer construct */
  for (int i = 0; i < list.count; i++)
    sum += list.data[i]; /* @member_pointer in kernel */
  CHECK(sum == N * (N - 1) / 2);
}

static void other_device(void) {
  int *block = on_device_0(N), last = 0;
#pragma omp target is_device_ptr(block) map(from : last) device(!fixed) /* @other_device construct */
  last = block[N - 1];                                                  /* @other_device in kernel */
  CHECK(last == N - 1);
}

static void freed(void) {
  int *block = on_device_0(N), last = 0;
  if (!fixed) omp_target_free(block, 0);                 /* @freed freed */
#pragma omp target is_device_ptr(block) map(from : last) /* @freed construct */
  last = block[N - 1];                                   /* @freed in kernel */
  CHECK(last == N - 1);
}

static void unmapped(void) {
  int *data = numbers(N), last = 0;
#pragma omp target enter data map(to : data[0 : N]) /* @unmapped mapped */
  int *copy = omp_get_mapped_ptr(data, 0);
#pragma omp target exit data map(release : data[0 : N]) if (!fixed) /* @unmapped unmapped */
#pragma omp target is_device_ptr(copy) map(from : last)             /* @unmapped construct */
  last = copy[N - 1];                                               /* @unmapped in kernel */
#pragma omp target exit data map(release : data[0 : N])
  CHECK(last == N - 1);
}

static void one_past(void) {
  int *data = numbers(N + 1), *twice = numbers(N + 1), end = fixed ? N : N + 1;
#pragma omp target teams distribute parallel for map(to : data[0 : N + 1]) map(from : twice[0 : N]) /* @one_past construct */
  for (int i = 0; i < end; i++)
    twice[i] = 2 * data[i]; /* @one_past in kernel */
  CHECK(twice[N - 1] == 2 * (N - 1));
}

static void one_before(void) {
  char text[N] = {0};
  int first = fixed ? 10 : 9;
#pragma omp target map(text[10 : 20]) /* @one_before construct */
  text[first] = 'x';                  /* @one_before in kernel */
  CHECK(text[10] == 'x');
}

static void far_past(void) {
  int *data = numbers(N), index = fixed ? 1 : 10000;
#pragma omp target map(data[0 : N]) /* @far_past construct */
  data[index] = -1;                 /* @far_past in kernel */
  CHECK(data[1] == -1);
}

/* By this step, launches of so short a kernel are no longer waited for. */
static void late_overrun(void) {
  int *data = numbers(N);
#pragma omp target data map(data[0 : N])
  for (int step = 0; step < 1000; step++) {
    int index = step == 700 && !fixed ? N : 0;
#pragma omp target /* @late_overrun construct */
    data[index]++; /* @late_overrun in kernel */
  }
  CHECK(data[0] == 1000);
}

static void amid_threads(void) {
#pragma omp parallel for num_threads(4)
  for (int thread = 0; thread < 4; thread++) {
    int *data = numbers(N);
    for (int step = 0; step < 20; step++) {
      int index = thread == 2 && step == 10 && !fixed ? N : 0;
#pragma omp target map(data[0 : N]) /* @amid_threads construct */
      data[index]++;                /* @amid_threads in kernel */
    }
    CHECK(data[0] == 20);
  }
}

/* More blocks than can have guard pages. */
static void among_many(void) {
  for (int i = 0; i < 40000; i++) CHECK(omp_target_alloc(8, 0));
  int *data = numbers(N), index = fixed ? N - 1 : N;
#pragma omp target map(data[0 : N]) /* @among_many construct */
  data[index] = -1;                 /* @among_many in kernel */
  CHECK(data[N - 1] == -1);
}

static void host_read(void) {
  int *block = on_device_0(N);
  int last = fixed ? read_device(&block[N - 1], 0) : block[N - 1]; /* @host_read on host */
  CHECK(last == N - 1);
}

static void host_write(void) {
  int *data = numbers(N);
  volatile size_t size = N * sizeof *data;
#pragma omp target data map(to : data[0 : N])
  memset(fixed ? data : omp_get_mapped_ptr(data, 0), 0, size); /* @host_write on host */
  CHECK(data[1] == 0);
}

static void double_free(void) {
  int *block = on_device_0(N);
  omp_target_free(block, 0);             /* @double_free freed */
  if (!fixed) omp_target_free(block, 0); /* @double_free call */
  CHECK(block);
}

static void long_copy(void) {
  int *block = on_device_0(N), *data = numbers(N + 1);
  size_t size = (fixed ? N : N + 1) * sizeof *data;
  CHECK(omp_target_memcpy(block, data, size, 0, 0, 0, -1) == 0); /* @long_copy call */
}

static void swapped_copy(void) {
  int *block = on_device_0(N), *data = numbers(N), to = fixed ? 0 : -1, from = fixed ? -1 : 0;
  CHECK(omp_target_memcpy(block, data, sizeof *data, 0, 0, to, from) == 0); /* @swapped_copy call */
}

static void stale(void) {
  int *data = numbers(N), seen = 0;
#pragma omp target data map(to : data[0 : N]) /* @stale mapped */
  for (int step = 0; step < 10; step++) {
    data[50] = step;
#pragma omp target update to(data[50 : 1]) if (fixed)
#pragma omp target map(from : seen) /* @stale construct */
    seen = data[50];                /* @stale in kernel */
  }
  CHECK(seen == (fixed ? 9 : 50));
}

/* The changed element comes after the accesses that are watched. */
static void stale_far_in(void) {
  int *data = numbers(N), sum = 0;
#pragma omp target data map(to : data[0 : N])
  {
    data[N - 1] = 0;
#pragma omp target update to(data[0 : N]) if (fixed)
#pragma omp target map(sum) /* @stale_far_in construct */
    for (int i = 0; i < N; i++) sum += ((volatile int *)data)[i];
  }
  CHECK(sum == N * (N - 1) / 2 - (fixed ? N - 1 : 0));
}

/* The changed element is in the middle of one wide read. */
static void stale_in_vector(void) {
  int *data = numbers(N), copy[4];
#pragma omp target data map(to : data[0 : N])
  {
    data[2] = 7;
#pragma omp target update to(data[2 : 1]) if (fixed)
#pragma omp target map(from : copy) /* @stale_in_vector construct */
    memcpy(copy, data, sizeof copy);
  }
  CHECK(copy[2] == (fixed ? 7 : 2));
}

/* Only the last byte of the number changes. */
static void stale_sign(void) {
  double scale[1] = {2}, product = 0;
#pragma omp target data map(to : scale)
  {
    scale[0] = -2;
#pragma omp target update to(scale) if (fixed)
#pragma omp target map(from : product) /* @stale_sign construct */
    product = 3 * scale[0];            /* @stale_sign in kernel */
  }
  CHECK(product == (fixed ? -6 : 6));
}

/* The second thread's few reads could all slip past while the first is being watched. */
static void stale_in_parallel(void) {
  int *data = numbers(N), copy[24];
#pragma omp target data map(to : data[0 : N])
  {
    data[23] = 7;
#pragma omp target update to(data[23 : 1]) if (fixed)
#pragma omp target parallel for num_threads(2) map(from : copy) /* @stale_in_parallel construct */
    for (int i = 0; i < 24; i++) copy[i] = ((volatile int *)data)[i];
  }
  CHECK(copy[23] == (fixed ? 7 : 23));
}

/* The kernel goes over the first row again and again before it comes to the changed one. */
static void stale_next_row(void) {
  int *data = numbers(N), last = 0;
#pragma omp target data map(to : data[0 : N])
  {
    data[15] = 7;
#pragma omp target update to(data[15 : 1]) if (fixed)
#pragma omp target map(last) /* @stale_next_row construct */
    for (int i = 0; i < 128; i++) last = ((volatile int *)data)[i / 64 * 8 + i % 8];
  }
  CHECK(last == (fixed ? 7 : 15));
}

/* A kernel that keeps to the other members does not make the changed one fresh. */
static void stale_member(void) {
  volatile struct { int limit, step, sum; } state = {5, 1, 0};
  int seen;
#pragma omp target data map(state)
  {
    state.limit = 9;
#pragma omp target update to(state) if (fixed)
#pragma omp target
    for (int i = 0; i < N; i++) state.sum += state.step;
#pragma omp target map(from : seen) /* @stale_member construct */
    seen = state.limit;
  }
  CHECK(seen == (fixed ? 9 : 5));
}

static void late_stale(void) {
  int *data = numbers(N);
#pragma omp target data map(data[0 : N])
  for (int step = 0; step < 1000; step++) {
    if (step == 700) data[1] = 2;
#pragma omp target update to(data[1 : 1]) if (fixed ? step == 700 : step == 701)
#pragma omp target      /* @late_stale construct */
    data[0] += data[1]; /* @late_stale in kernel */
  }
  CHECK(data[0] == (fixed ? 1300 : 1299));
}

int factor = 2;
#pragma omp declare target(factor)

static void stale_global(void) {
  int product = 0;
  factor = 3;
#pragma omp target update to(factor) if (fixed)
#pragma omp target map(from : product) /* @stale_global construct */
  product = 10 * factor;               /* @stale_global in kernel */
  CHECK(product == (fixed ? 30 : 20));
}

static void dropped(void) {
  int *data = numbers(N);
  for (int step = 0; step < 3; step++) {
#pragma omp target data map(data[0 : N]) if (fixed)
#pragma omp target map(to : data[0 : N]) /* @dropped construct */
    data[5] *= 2;
  }
  CHECK(data[5] == (fixed ? 40 : 5));
}

static void dropped_output(void) {
  int *data = numbers(N);
#pragma omp target enter data map(alloc : data[0 : N]) /* @dropped_output mapped */
#pragma omp target
  for (int i = 0; i < N; i++) data[i] = -i;
#pragma omp target update from(data[0 : N]) if (fixed)
#pragma omp target exit data map(delete : data[0 : N]) /* @dropped_output construct */
  CHECK(data[5] == (fixed ? -5 : 5));
}

static void unfilled(void) {
  int *sums = numbers(N);
#pragma omp target data map(sums[0 : N]) if (fixed)
#pragma omp target map(from : sums[0 : N]) /* @unfilled construct */
  {
    sums[0] = 0;
    for (int i = 1; i < N; i++)
      sums[i] += sums[i - 1]; /* @unfilled in kernel */
  }
  CHECK(!fixed || sums[N - 1] == N * (N - 1) / 2);
}

/* One instruction reads and writes, and the processor reports only the write. */
static void unfilled_count(void) {
  int count = 0;
#pragma omp target data map(count) if (fixed)
#pragma omp target map(from : count) /* @unfilled_count construct */
  count++;                           /* @unfilled_count in kernel */
  CHECK(!fixed || count == 1);
}

static void absent_update(void) {
  int *data = numbers(N);
#pragma omp target data map(alloc : data[0 : N]) if (fixed)
  for (int step = 0; step < 3; step++) {
#pragma omp target update to(data[0 : N]) /* @absent_update construct */
  }
}

static void left_mapped(void) {
  for (int step = 0; step < 3; step++) {
    int *data = numbers(N);
#pragma omp target enter data map(to : data[0 : N]) /* @left_mapped construct */
#pragma omp target exit data map(release : data[0 : N]) if (fixed)
  }
}

#define CASE(name) {#name, name}

static const struct {
  const char *name;
  void (*run)(void);
} cases[] = {
    CASE(forgotten_map), CASE(fault_in_libc),  CASE(member_pointer), CASE(other_device),
    CASE(freed),         CASE(unmapped),       CASE(one_past),       CASE(one_before),
    CASE(far_past),      CASE(late_overrun),   CASE(among_many),     CASE(host_read),
    CASE(host_write),    CASE(double_free),    CASE(long_copy),      CASE(swapped_copy),
    CASE(stale),         CASE(late_stale),     CASE(stale_global),   CASE(dropped),
    CASE(unfilled),      CASE(dropped_output), CASE(unfilled_count), CASE(absent_update),
    CASE(left_mapped),   CASE(amid_threads),   CASE(stale_far_in),   CASE(stale_in_vector),
    CASE(stale_sign),    CASE(stale_member),   CASE(stale_next_row), CASE(stale_in_parallel),
};

int main(int count, char **words) {
  fixed = count > 2;
  CHECK(count > 1);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    if (strcmp(words[1], cases[i].name) == 0) {
      CHECK(omp_get_num_devices() > 1);
      cases[i].run();
      return puts("ok") < 0;
    }
  return 2;
}
