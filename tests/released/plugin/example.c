/* A complete plugin: one device that runs x86-64 images on the calling thread, with the heap as
   its memory. docs/plugins.md shows how to build and use it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <offramp_plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static offramp_status fail(offramp_error *error, const char *reason) {
  snprintf(error->text, sizeof error->text, "%s", reason);
  return OFFRAMP_FAILED;
}

static int32_t recognizes(const offramp_image *image) {
  return image->format == OFFRAMP_FORMAT_ELF && image->machine == EM_X86_64;
}

static offramp_status start(int32_t *device_count, offramp_error *error) {
  *device_count = 1;
  return OFFRAMP_OK;
}

static offramp_status describe(int32_t device, offramp_description *out, offramp_error *error) {
  /* A GPU would set OFFRAMP_DEVICE_ACCELERATOR, and none of these. */
  uint32_t flags =
      OFFRAMP_DEVICE_SEES_HOST | OFFRAMP_DEVICE_SURVIVES_FORK | OFFRAMP_DEVICE_LOADS_EARLY;
  *out = (offramp_description){.name = "Example device", .arch = "x86_64", .flags = flags};
  return OFFRAMP_OK;
}

static int32_t rank(int32_t device, const offramp_image *image, offramp_error *error) {
  Elf64_Ehdr header = {0};
  if (image->size >= sizeof header) memcpy(&header, image->bytes, sizeof header);
  if (header.e_type == ET_DYN) return 1;
  fail(error, "it is not a shared object");
  return 0;
}

static offramp_status open_device(int32_t device, offramp_error *error) { return OFFRAMP_OK; }

/* The file stays open while it is loaded, since the loader tells images apart by their paths. */
struct loaded {
  int file;
  void *library;
};

static void unload_image(int32_t device, uintptr_t handle) {
  struct loaded *loaded = (struct loaded *)handle;
  if (loaded->library) dlclose(loaded->library);
  if (loaded->file >= 0) close(loaded->file);
  free(loaded);
}

static offramp_status load_image(int32_t device, const offramp_load *load, uintptr_t *handle,
                                 offramp_error *error) {
  struct loaded *loaded = malloc(sizeof *loaded);
  if (!loaded) return OFFRAMP_OUT_OF_MEMORY;
  *loaded = (struct loaded){.file = memfd_create("image", MFD_CLOEXEC)};
  ssize_t size = load->image.size;
  if (loaded->file < 0 || write(loaded->file, load->image.bytes, size) != size) {
    fail(error, "the image cannot be written to a memory file");
  } else {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), loaded->file);
    loaded->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (loaded->library) {
      *handle = (uintptr_t)loaded;
      return OFFRAMP_OK;
    }
    fail(error, dlerror());
  }
  unload_image(device, (uintptr_t)loaded);
  return OFFRAMP_FAILED;
}

static offramp_status find_symbol(int32_t device, uintptr_t handle, const char *name, uint32_t kind,
                                  uintptr_t *out, offramp_error *error) {
  *out = (uintptr_t)dlsym(((struct loaded *)handle)->library, name);
  return OFFRAMP_OK;
}

static offramp_status allocate(int32_t device, size_t size, uint32_t kind, uintptr_t *address,
                               offramp_error *error) {
  void *block;
  if (posix_memalign(&block, 64, size) != 0) return OFFRAMP_OUT_OF_MEMORY;
  *address = (uintptr_t)block;
  return OFFRAMP_OK;
}

static offramp_status release(int32_t device, uintptr_t address, uint32_t kind,
                              offramp_error *error) {
  free((void *)address);
  return OFFRAMP_OK;
}

static offramp_status copy(int32_t device, uint32_t direction, uintptr_t to, uintptr_t from,
                           size_t size, offramp_queue *queue, offramp_error *error) {
  memmove((void *)to, (const void *)from, size);
  return OFFRAMP_OK;
}

/* Each parameter is one word, and on x86-64 a function ignores words beyond those that it takes. */
enum { MAX_WORDS = 64 };
#define WORDS_4(w) (w)[0], (w)[1], (w)[2], (w)[3]
#define WORDS_16(w) WORDS_4(w), WORDS_4(w + 4), WORDS_4(w + 8), WORDS_4(w + 12)
#define WORDS_64(w) WORDS_16(w), WORDS_16(w + 16), WORDS_16(w + 32), WORDS_16(w + 48)
typedef void kernel_function(uintptr_t, ...);

static offramp_status launch(int32_t device, uintptr_t kernel, const offramp_launch *launch,
                             offramp_queue *queue, offramp_error *error) {
  if (launch->parameter_count >= MAX_WORDS) return fail(error, "it has too many parameters");
  uintptr_t words[MAX_WORDS] = {0};
  const uintptr_t *pointers[MAX_WORDS];
  if (launch->convention == OFFRAMP_CALL_ENVIRONMENT_LAST) {
    for (size_t i = 0; i < launch->parameter_count; i++) pointers[i] = &launch->parameters[i];
    words[0] = (uintptr_t)pointers;
  } else {
    /* A CPU kernel does not use its environment, which stays null. */
    size_t first = launch->convention == OFFRAMP_CALL_ENVIRONMENT_FIRST;
    memcpy(words + first, launch->parameters, launch->parameter_count * sizeof *words);
  }
  ((kernel_function *)kernel)(WORDS_64(words));
  return OFFRAMP_OK;
}

const offramp_plugin *offramp_plugin_example(void) {
  static const offramp_plugin table = {
      .version = OFFRAMP_PLUGIN_VERSION,
      .size = sizeof table,
      .recognizes = recognizes,
      .start = start,
      .describe = describe,
      .rank = rank,
      .open = open_device,
      .load_image = load_image,
      .unload_image = unload_image,
      .find_symbol = find_symbol,
      .allocate = allocate,
      .release = release,
      .copy = copy,
      .launch = launch,
  };
  return &table;
}
