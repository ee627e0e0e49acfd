// Ways to move data, good and bad, and ways to end. The argument picks one.
#include "check.h"
#include <pthread.h>

enum { N = 1000, TIMES = 5 };
static int in[N], out[N];

static void same_update() {
#pragma omp target data map(alloc : in)
  for (int i = 0; i < TIMES; i++) {
#pragma omp target update to(in) // the same update
  }
}

static void changed_update() {
#pragma omp target data map(alloc : in)
  for (int i = 0; i < TIMES; i++) {
    in[N - 1] = i + 1;
#pragma omp target update to(in)
  }
}

static void update_that_undoes_a_kernel() {
#pragma omp target data map(alloc : in)
  for (int i = 0; i < TIMES; i++) {
#pragma omp target update to(in)
#pragma omp target
    in[N - 1]++;
  }
}

static void same_fetch() {
#pragma omp target data map(to : out)
  {
#pragma omp target
    out[0] = 1;
    for (int i = 0; i < TIMES; i++) {
#pragma omp target update from(out) // the same fetch
    }
  }
}

static void read_only_tofrom() {
#pragma omp target map(tofrom : in, out) // only reads
  out[7] = in[7] + 1;
}

static void map_in_loop() {
  for (int i = 0; i < TIMES; i++) {
#pragma omp target map(tofrom : out) // in a loop
    out[i] = 1;
  }
}

static void unused_mapping() {
#pragma omp target enter data map(to : in) // for nothing
#pragma omp target exit data map(delete : in)
#pragma omp target map(out)
  out[0]++;
}

static void unused_copy() {
#pragma omp target enter data map(to : in) // too early
  in[0]++;
#pragma omp target update to(in)
#pragma omp target map(from : out)
  out[0] = in[0];
}

static void device_pointer() {
  int *pointer = in;
#pragma omp target data map(to : pointer[0 : N]) use_device_ptr(pointer)
  CHECK(pointer != in);
#pragma omp target map(out)
  out[0]++;
}

// The first snapshot is of what the host sent.
static void snapshots(bool by_update) {
  if (by_update) {
#pragma omp target enter data map(to : out)
  }
  for (int i = 0; i < 2; i++) {
#pragma omp target map(tofrom : out)
    out[0] += i;
#pragma omp target update from(out) // a snapshot
  }
}

template <int I> static void a_kernel_whose_name_is_longer_than_any_column_of_the_profile_could_ever_be() {
#pragma omp target map(tofrom : out[I : 100 + sizeof "a section that is spelled at great length, as some macros do"])
  out[I]++;
  if constexpr (I > 0) a_kernel_whose_name_is_longer_than_any_column_of_the_profile_could_ever_be<I - 1>();
}

static void chunks() {
  for (int i = 0; i < N; i += N / TIMES) {
#pragma omp target map(tofrom : out[i : N / TIMES])
    out[i] = 1;
  }
}

static void copy_to_blocks(int count) {
  void *blocks[TIMES];
  int host = omp_get_initial_device();
  for (int i = 0; i < count; i++) blocks[i] = omp_target_alloc(sizeof in, 0);
  for (int i = 0; i < TIMES; i++)
    CHECK(omp_target_memcpy(blocks[i % count], in, sizeof in, 0, 0, 0, host) == 0); // a routine
  for (int i = 0; i < count; i++) omp_target_free(blocks[i], 0);
}

static void *launch(void *count) {
  for (long i = 0; i < (long)count; i++) {
#pragma omp target map(to : out) // many times
    __atomic_fetch_add(out, 1, __ATOMIC_RELAXED);
  }
  return NULL;
}

static void many_launches() {
  pthread_t threads[2];
#pragma omp target data map(tofrom : out)
  {
    for (auto &thread : threads) CHECK(pthread_create(&thread, NULL, launch, (void *)10007) == 0);
    for (auto &thread : threads) pthread_join(thread, NULL);
  }
  CHECK(out[0] == 2 * 10007);
  launch((void *)1000);
}

static void odd_names() {
  int größe[4] = {};
#pragma omp target map(tofrom : größe[0 : sizeof "\"\\"])
  größe[0] = 1;
  CHECK(größe[0] == 1);
}

static void killed_in_a_kernel() {
  read_only_tofrom();
#pragma omp target // fatal
  raise(SIGKILL);
}

static void mapping_error() {
  read_only_tofrom();
#pragma omp target update to(present : in)
}

static void forked() {
  read_only_tofrom();
  int status;
  if (fork() == 0) map_in_loop(), exit(0);
  CHECK(wait(&status) > 0 && status == 0);
}

static void *default_device(void *) { return (void *)(long)omp_get_default_device(); }

static void defaults() {
  int in_kernel = -1, in_task = -1;
  pthread_t thread;
  void *in_thread;
#pragma omp target map(from : in_kernel)
  in_kernel = omp_get_device_num();
#pragma omp target map(from : in_task) nowait
  in_task = omp_get_device_num();
#pragma omp taskwait
  CHECK(pthread_create(&thread, NULL, default_device, NULL) == 0);
  pthread_join(thread, &in_thread);
  CHECK(in_task == in_kernel && (long)in_thread == in_kernel);
  printf("device %d\n", in_kernel);
}

int main(int count, char **arguments) {
  auto is = [&](const char *name) { return count > 1 && strcmp(arguments[1], name) == 0; };
#define OFFER(name) if (is(#name)) name()
  OFFER(same_update);
  OFFER(changed_update);
  OFFER(update_that_undoes_a_kernel);
  OFFER(same_fetch);
  OFFER(read_only_tofrom);
  OFFER(map_in_loop);
  OFFER(chunks);
  OFFER(unused_mapping);
  OFFER(unused_copy);
  OFFER(device_pointer);
  if (is("snapshots_by_update")) snapshots(true);
  if (is("snapshots_by_map")) snapshots(false);
  if (is("many_kernels")) a_kernel_whose_name_is_longer_than_any_column_of_the_profile_could_ever_be<13>();
  OFFER(many_launches);
  OFFER(odd_names);
  OFFER(killed_in_a_kernel);
  OFFER(mapping_error);
  OFFER(forked);
  OFFER(defaults);
  if (is("same_block")) copy_to_blocks(1);
  if (is("many_blocks")) copy_to_blocks(TIMES);
  if (is("abort")) read_only_tofrom(), abort();
  puts("ok");
}
