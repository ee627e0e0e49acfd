/* Times launches and copies through OpenMP, and the same work through bare calls of NVIDIA's driver.
   The arguments are the exam's cubin, and how many times to repeat each small operation. */
#include "check.h"

#include <dlfcn.h>

#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"

enum { ROUNDS = 9, LARGEST = 64 << 20 };

static const double GOAL = 1.1;

static void *driver, *stream, *kernel;
static char *host;
static uintptr_t block;
static size_t size;

static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void *, void **, void **);
static int (*upload)(uintptr_t, void *, size_t, void *);
static int (*download)(void *, uintptr_t, size_t, void *);
static int (*finish)(void *);

#define CALL(name, ...) CHECK(((int (*)())dlsym(driver, name))(__VA_ARGS__) == 0)

static void connect(const char *cubin) {
  static char image[1 << 20];
  FILE *file = fopen(cubin, "rb");
  CHECK(file && fread(image, 1, sizeof image, file) > 0);
  CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
  void *context, *module;
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(target : object)
  CHECK((context = omp_get_interop_ptr(object, omp_ipr_device_context, NULL)));
#pragma omp interop destroy(object)
  CALL("cuCtxSetCurrent", context);
  CALL("cuStreamCreate", &stream, 1);
  CALL("cuModuleLoadDataEx", &module, image, 0, NULL, NULL);
  CALL("cuModuleGetFunction", &kernel, module, "exam_add");
  CALL("cuMemAlloc_v2", &block, (size_t)LARGEST);
  launch = dlsym(driver, "cuLaunchKernel"), finish = dlsym(driver, "cuStreamSynchronize");
  upload = dlsym(driver, "cuMemcpyHtoDAsync_v2"), download = dlsym(driver, "cuMemcpyDtoHAsync_v2");
}

static void bare_launch(void) {
  long environment = 0, amount = 1;
  void *parameters[] = {&environment, &block, &amount};
  CHECK(!launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL) && !finish(stream));
}

static void our_launch(void) {
  long *word = (long *)host;
#pragma omp target parallel num_threads(1) thread_limit(1) map(word[0 : 1])
  ++*word;
}

static void bare_upload(void) { CHECK(!upload(block, host, size, stream) && !finish(stream)); }

static void our_upload(void) {
#pragma omp target update to(host[0 : size])
}

static void bare_download(void) { CHECK(!download(host, block, size, stream) && !finish(stream)); }

static void our_download(void) {
#pragma omp target update from(host[0 : size])
}

static double microseconds(void (*work)(void), int repeats) {
  double start = omp_get_wtime();
  for (int i = 0; i < repeats; i++) work();
  return (omp_get_wtime() - start) * 1e6 / repeats;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* The two take turns, so that a change of clock speed meets both. */
static void compare(const char *name, void (*ours)(void), void (*bare)(void), int repeats) {
  double times[2][ROUNDS];
  ours(), bare();
  for (int round = 0; round < ROUNDS; round++)
    times[0][round] = microseconds(ours, repeats), times[1][round] = microseconds(bare, repeats);
  for (int side = 0; side < 2; side++) qsort(times[side], ROUNDS, sizeof(double), ascending);
  double our = times[0][ROUNDS / 2], their = times[1][ROUNDS / 2];
  printf("%-9s %9zu %11.2f %11.2f %6.2fx  %s\n", name, size, our, their, our / their,
         our <= GOAL * their ? "within the goal" : "OVER THE GOAL");
}

int main(int count, char **words) {
  CHECK(count == 3 && atoi(words[2]) > 0 && (host = malloc(LARGEST)));
  int repeats = atoi(words[2]);
  memset(host, 1, LARGEST);
  connect(words[1]);
  printf("%-9s %9s %11s %11s %7s\n", "work", "bytes", "Offramp us", "driver us", "ratio");
#pragma omp target data map(to : host[0 : LARGEST])
  {
    compare("launch", our_launch, bare_launch, repeats);
    const size_t sizes[] = {8, 4 << 10, 64 << 10, 1 << 20, LARGEST};
    for (int i = 0; i < 5; i++) {
      size = sizes[i];
      compare("upload", our_upload, bare_upload, 1 + repeats / (1 + size / (64 << 10)));
      compare("download", our_download, bare_download, 1 + repeats / (1 + size / (64 << 10)));
    }
  }
}
