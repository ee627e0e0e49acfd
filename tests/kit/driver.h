/* The few calls of NVIDIA's driver or of HIP that timings.c compares OpenMP with. */
#include <dlfcn.h>

#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"

static void *driver, *stream, *module;
static int is_hip;

static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void *, void **, void **);
static int (*upload)(void *, void *, size_t, void *);
static int (*download)(void *, void *, size_t, void *);
static int (*finish)(void *);

static void *function(const char *of_cuda, const char *of_hip) {
  void *found = dlsym(driver, is_hip ? of_hip : of_cuda);
  CHECK(found);
  return found;
}

#define CALL(of_cuda, of_hip, ...) CHECK(((int (*)())function(of_cuda, of_hip))(__VA_ARGS__) == 0)

/* Uses the driver that the OpenMP runtime has opened, on its first GPU, and loads the code in `file`. */
static void connect(const char *file) {
  static char image[1 << 20];
  FILE *code = fopen(file, "rb");
  CHECK(code && fread(image, 1, sizeof image, code) > 0);
  const char *names[] = {"libcuda.so.1", "libamdhip64.so.7", "libamdhip64.so.6"};
  for (int i = 0; i < 3 && !driver; i++) driver = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD), is_hip = i > 0;
  CHECK(driver);

  if (!is_hip) {
    void *context;
    CALL("cuDevicePrimaryCtxRetain", "", &context, 0);
    CALL("cuCtxSetCurrent", "", context);
  }
  CALL("cuStreamCreate", "hipStreamCreateWithFlags", &stream, 1);
  CALL("cuModuleLoadDataEx", "hipModuleLoadDataEx", &module, image, 0, NULL, NULL);
  launch = function("cuLaunchKernel", "hipModuleLaunchKernel");
  finish = function("cuStreamSynchronize", "hipStreamSynchronize");
  upload = function("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  download = function("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync");
}

static void *kernel_named(const char *name) {
  void *kernel;
  CALL("cuModuleGetFunction", "hipModuleGetFunction", &kernel, module, name);
  return kernel;
}
