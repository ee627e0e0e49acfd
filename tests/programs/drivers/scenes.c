/* Plays the scene that its argument names, on a real GPU's plugin. A scene whose driver calls are
   counted marks them with `begin` and `end` on stderr. */
#include "check.h"

#include <assert.h>
#include <dlfcn.h>

void *llvm_omp_target_alloc_host(size_t size, int device);
void *llvm_omp_target_alloc_shared(size_t size, int device);
void llvm_omp_target_free_host(void *block, int device);
void llvm_omp_target_free_shared(void *block, int device);

enum { COUNT = 1000, LARGE = 100000, MIB = 1 << 20 };

static int in[LARGE], out[LARGE];

static void mark(int is_last_round, const char *word) {
  if (is_last_round) fprintf(stderr, "%s\n", word);
}

/* Enough rounds that the last runs under a lease, and the second without. */
static void resident(void) {
#pragma omp target data map(tofrom : out[0 : COUNT])
  for (int round = 0; round < 20; round++) {
    mark(round == 1 || round == 19, "begin");
#pragma omp target teams distribute parallel for map(out[0 : COUNT])
    for (int i = 0; i < COUNT; i++) out[i] += i;
    mark(round == 1 || round == 19, "end");
  }
  CHECK(out[COUNT - 1] == 20 * (COUNT - 1));
}

static void mapping(void) {
  for (int round = 0; round < 2; round++) {
    long sum = 0;
    for (int i = 0; i < LARGE; i++) in[i] = i + round;
    mark(round, "begin");
#pragma omp target teams distribute parallel for map(to : in) map(from : out) reduction(+ : sum)
    for (int i = 0; i < LARGE; i++) sum += out[i] = 2 * in[i];
    mark(round, "end");
    CHECK(out[LARGE - 1] == 2 * (LARGE - 1 + round) && sum == LARGE * (LARGE - 1l + 2 * round));
  }
}

/* Only what a region is the last to use, or maps `always`, comes back. */
static void nested(void) {
  int kept = 1, forced = 1, fresh = 1;
#pragma omp target data map(to : kept, forced)
#pragma omp target map(tofrom : kept, fresh) map(always, from : forced)
  kept++, forced++, fresh++;
  CHECK(kept == 1 && forced == 2 && fresh == 2);
}

enum { ROWS = 40, COLUMNS = 16000 };

struct row {
  int *cells;
};
#pragma omp declare mapper(struct row row) map(row, row.cells[0 : COLUMNS])

/* More small copies than one staging buffer holds. */
static void many_rows(void) {
  struct row rows[ROWS];
  for (int i = 0; i < ROWS; i++) (rows[i].cells = calloc(COLUMNS, sizeof(int)))[COLUMNS - 1] = i;
#pragma omp target map(rows[0 : ROWS])
  for (int i = 0; i < ROWS; i++) rows[i].cells[COLUMNS - 1] *= 3;
  for (int i = 0; i < ROWS; i++) CHECK(rows[i].cells[COLUMNS - 1] == 3 * i);
}

/* The regions read one input that is not resident, and each prints and reduces. */
static void overlap(void) {
  long sums[3] = {0};
  /* Threads that race to load an image free the spare copies, and freeing waits for the device. */
#pragma omp target map(sums)
  sums[0] = 0;
  for (int i = 0; i < COUNT; i++) in[i] = i;
  for (int part = 0; part < 3; part++) {
#pragma omp target teams distribute parallel for nowait map(to : in[0 : COUNT]) \
    map(sums[part : 1]) reduction(+ : sums[part : 1])
    for (int i = 0; i < COUNT; i++) {
      sums[part] += part * in[i];
      if (i == 0) printf("part %d\n", part);
    }
  }
#pragma omp taskwait
  for (int part = 0; part < 3; part++) CHECK(sums[part] == part * COUNT * (COUNT - 1) / 2);
}

/* Each region has an output of its own, and all on a device share their input. */
static void in_flight(void) {
  enum { REGIONS = 64, DEVICES = 4 };
  static long sums[REGIONS];
  for (int device = 0; device < DEVICES; device++) {
#pragma omp target device(device) map(sums)
    sums[0] = 0;
  }
  for (int i = 0; i < COUNT; i++) in[i] = i;
  for (int part = 0; part < REGIONS; part++) {
#pragma omp target teams distribute parallel for nowait device(part % DEVICES) num_teams(2) \
    thread_limit(32) map(to : in[0 : COUNT]) map(sums[part : 1])
    for (int i = 0; i < COUNT; i++) {
#pragma omp atomic
      sums[part] += part * in[i];
    }
  }
#pragma omp taskwait
  for (int part = 0; part < REGIONS; part++) CHECK(sums[part] == part * COUNT * (COUNT - 1L) / 2);
  for (int device = 0; device < DEVICES; device++) CHECK(!omp_target_is_present(in, device));
}

/* A task that depends on a region must find its results, whichever thread finishes the region. */
static void chained(void) {
  int value = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int step = 0; step < 10; step++) {
#pragma omp target nowait map(value) depend(inout : value) device(step % 2)
    value *= 2;
#pragma omp task shared(value) depend(inout : value)
    value += 1;
  }
  CHECK(value == 2047);
}

static void late_fault(void) {
  int absent = 0;
#pragma omp target nowait map(absent) /* the region that fails later */
  assert(absent);
#pragma omp taskwait
}

static void peers(void) {
  int value = 7, host = omp_get_initial_device();
  int *first = omp_target_alloc(sizeof value, 0), *second = omp_target_alloc(sizeof value, 1);
  CHECK(omp_target_memcpy(first, &value, sizeof value, 0, 0, 0, host) == 0);
  mark(1, "begin");
  for (int round = 0; round < 2; round++)
    CHECK(omp_target_memcpy(second, first, sizeof value, 0, 0, 1, 0) == 0);
  mark(1, "end");
  CHECK(read_device(second, 1) == 7);
}

static void kinds(void) {
  int *pinned = llvm_omp_target_alloc_host(sizeof(int), 0);
  int *managed = llvm_omp_target_alloc_shared(sizeof(int), 0);
  *pinned = 20, *managed = 1;
#pragma omp target is_device_ptr(pinned, managed)
  *managed += ++*pinned;
  CHECK(*pinned == 21 && *managed == 22);
  llvm_omp_target_free_host(pinned, 0);
  llvm_omp_target_free_shared(managed, 0);
}

static void *of_driver(const char *for_cuda, const char *for_hip) {
  void *cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return cuda ? dlsym(cuda, for_cuda) : dlsym(dlopen("libamdhip64.so.7", RTLD_LAZY), for_hip);
}

/* The program queues its own copy on the object's stream, and keeps its own device current. */
static void interop(void) {
  omp_interop_t plain = omp_interop_none, object = omp_interop_none;
#pragma omp interop init(target : plain) device(1)
#pragma omp interop init(targetsync : object) device(1)
  int code, value = 5, *block = omp_target_alloc(sizeof value, 1);
  printf("%ld %s %ld %s %ld\n", omp_get_interop_int(object, omp_ipr_fr_id, NULL),
         omp_get_interop_str(object, omp_ipr_fr_name, NULL),
         omp_get_interop_int(object, omp_ipr_vendor, NULL),
         omp_get_interop_str(object, omp_ipr_vendor_name, NULL),
         omp_get_interop_int(object, omp_ipr_device, NULL));
  CHECK(!omp_get_interop_ptr(plain, omp_ipr_targetsync, &code) && code == omp_irc_no_value);
  void *stream = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL);
  void *context = omp_get_interop_ptr(object, omp_ipr_device_context, NULL);
  int is_cuda = omp_get_interop_int(object, omp_ipr_fr_id, NULL) == omp_ifr_cuda_driver;
  int (*make_current)(void *) = of_driver("cuCtxSetCurrent", "hipSetDevice");
  int (*upload)(void *, void *, size_t, void *) = of_driver("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  CHECK(context && make_current(is_cuda ? context : (void *)1) == 0);
  CHECK(on_device());
  CHECK(upload(block, &value, sizeof value, stream) == 0);
#pragma omp interop use(object)
  CHECK(read_device(block, 1) == 5);
  value = 6;
  CHECK(upload(block, &value, sizeof value, stream) == 0);
#pragma omp interop destroy(object)
#pragma omp interop destroy(plain)
  CHECK(read_device(block, 1) == 6);
}

/* The device has 128 MiB, and its pool keeps up to 8. The heap, of 124 MiB, is made at the first launch. */
static void tight(void) {
  char *pooled = malloc(6 * MIB);
#pragma omp target data map(alloc : pooled[0 : 6 * MIB])
  {}
  void *block = omp_target_alloc(125 * MIB, 0);
  CHECK(block && !omp_target_alloc(125 * MIB, 0));
  omp_target_free(block, 0);
#pragma omp target data map(alloc : pooled[0 : 6 * MIB])
  {}
  CHECK(on_device());
}

static void too_much(void) {
  char *huge = malloc(200 * MIB);
#pragma omp target map(alloc : huge[0 : 200 * MIB])
  huge[0] = 1;
}

static void grids(void) {
#pragma omp target teams distribute parallel for map(from : out[0 : COUNT])
  for (int i = 0; i < COUNT; i++) out[i] = i;
#pragma omp target teams distribute parallel for map(out[0 : COUNT]) num_teams(3) thread_limit(96)
  for (int i = 0; i < COUNT; i++) out[i] += i;
  CHECK(out[COUNT - 1] == 2 * (COUNT - 1));
}

static void use_shared(int bytes) {
  int last = 0;
#pragma omp target parallel num_threads(2) map(last) ompx_dyn_cgroup_mem(bytes)
  {
    char *shared = llvm_omp_target_dynamic_shared_alloc();
    if (omp_get_thread_num() == 1) shared[bytes - 1] = 9;
#pragma omp barrier
    if (omp_get_thread_num() == 0) last = shared[bytes - 1];
  }
  CHECK(last == 9);
}

static void shared(void) { use_shared(100), use_shared(56 << 10); }

static void too_much_shared(void) { use_shared(MIB); }

static void sharing(void) {
  int value = 0;
  uintptr_t seen;
#pragma omp target map(value) map(from : seen)
  seen = (uintptr_t)&value;
  puts(seen == (uintptr_t)&value ? "in place" : "copied");
}

static void fault(void) {
  int value = 1;
#pragma omp target map(value) /* the faulty region */
  assert(value++ == 0);
}

static void peek(void) { printf("%d\n", *(volatile int *)omp_target_alloc(sizeof(int), 0)); }

static void in_a_child(long unused) { CHECK(on_device()); }

static void aborts(long unused) { abort(); }

static void forked(void) {
  CHECK(on_device());
  CHECK(stopped_cleanly(in_child(in_a_child, 0)) && strstr(said, "in the child of a fork"));
  CHECK(WTERMSIG(in_child(aborts, 0)) == SIGABRT);
  CHECK(on_device());
}

static void *leftover;
static int launches_late;

/* This runs after every exit handler. */
__attribute__((destructor)) static void at_the_end(void) {
  omp_target_free(leftover, 0);
  if (launches_late) CHECK(on_device());
}

static void late_free(void) {
  CHECK(on_device());
  leftover = omp_target_alloc(8, 0);
}

static void late_launch(void) { CHECK(on_device()), launches_late = 1; }

int main(int count, char **words) {
#define SCENE(name) if (!strcmp(words[1], #name)) return name(), puts("ok"), 0
  SCENE(resident); SCENE(mapping); SCENE(nested); SCENE(many_rows); SCENE(overlap); SCENE(peers);
  SCENE(kinds); SCENE(interop); SCENE(tight); SCENE(too_much); SCENE(grids); SCENE(shared);
  SCENE(too_much_shared); SCENE(sharing); SCENE(fault); SCENE(peek); SCENE(forked);
  SCENE(late_free); SCENE(late_launch); SCENE(in_flight); SCENE(chained); SCENE(late_fault);
  return 2;
}
