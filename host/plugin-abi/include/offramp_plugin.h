/* The table that an Offramp device plugin exports. See docs/plugins.md.
 *
 * The plugin NAME is the file libofframp_plugin_NAME.so, and exports one function:
 *
 *     const offramp_plugin *offramp_plugin_NAME(void);
 *
 * Every function may be called from any thread, at the same time as any other. The runtime holds
 * no lock while it calls one. `device` is the plugin's own index, from 0. Functions that return
 * offramp_status write their reason for failing into `error`.
 *
 * A later runtime may offer images of a new format. It gives a plugin no other value that the
 * plugin's own version of this header lacks.
 */
#ifndef OFFRAMP_PLUGIN_H
#define OFFRAMP_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OFFRAMP_PLUGIN_VERSION 1

typedef int32_t offramp_status;
enum { OFFRAMP_OK = 0, OFFRAMP_FAILED = 1, OFFRAMP_OUT_OF_MEMORY = 2 };

typedef struct {
  char text[512]; /* ends with a NUL */
} offramp_error;

enum {
  OFFRAMP_FORMAT_UNKNOWN = 0,
  OFFRAMP_FORMAT_ELF = 1,
  OFFRAMP_FORMAT_BITCODE = 2,
  OFFRAMP_FORMAT_FATBINARY = 4,
  OFFRAMP_FORMAT_PTX = 5,
  OFFRAMP_FORMAT_SPIRV = 6,
  OFFRAMP_FORMAT_NATIVE = 256 /* a Rust program's own code, which only the cpu plugin runs */
};

/* Valid until the call returns or, for load_image, until unload_image. */
typedef struct {
  const uint8_t *bytes;
  size_t size;
  uint32_t format;
  uint32_t machine; /* the ELF machine number, or 0 */
} offramp_image;

enum {
  OFFRAMP_DEVICE_ACCELERATOR = 1,   /* numbered before devices without this bit */
  OFFRAMP_DEVICE_SEES_HOST = 2,     /* kernels can use host pointers */
  OFFRAMP_DEVICE_ZERO_COPY = 4,     /* asks for host memory in place of copies */
  OFFRAMP_DEVICE_SURVIVES_FORK = 8, /* usable in the child of a fork */
  OFFRAMP_DEVICE_LOADS_EARLY = 16,  /* load_image takes the loader lock: call it at registration */
  OFFRAMP_DEVICE_PLAIN_MEMORY = 32, /* the runtime may use memmove in place of `copy` */
  OFFRAMP_DEVICE_REMOTE = 64,       /* far away: numbered and queued as an accelerator is */
  OFFRAMP_DEVICE_BINDS_IMPORTS = 128, /* its imports go through `bind`, though the plugin has `link` */
  OFFRAMP_DEVICE_WIDE_WARPS = 256     /* a warp has 64 threads, and not 32 */
};

typedef struct {
  char name[128];
  char arch[64];
  uint64_t memory; /* bytes, or 0 if unknown */
  uint32_t flags;
} offramp_description;

enum {
  OFFRAMP_ENTRY_KERNEL = 0,
  OFFRAMP_ENTRY_VARIABLE = 1,
  OFFRAMP_ENTRY_INDIRECT = 2 /* the symbol holds a pointer to the device's version of `host` */
};

typedef struct {
  const char *name;
  uintptr_t host;
  size_t size;
  uint32_t kind;
} offramp_entry;

/* An import of an image, and the address that it must get. */
typedef struct {
  const char *name;
  uintptr_t address;
} offramp_binding;

typedef struct {
  offramp_image image;
  uint64_t library; /* threads that race to load one library pass the same number */
  const offramp_entry *entries;
  size_t entry_count;
  const offramp_binding *bindings;
  size_t binding_count;
  const offramp_image *providers; /* for a plugin with `link`: all that the image imports from */
  size_t provider_count;
} offramp_load;

enum { OFFRAMP_MEMORY_DEVICE = 0, OFFRAMP_MEMORY_PINNED = 1, OFFRAMP_MEMORY_MANAGED = 2 };

enum { OFFRAMP_TO_DEVICE = 0, OFFRAMP_TO_HOST = 1, OFFRAMP_ON_DEVICE = 2 };

enum {
  OFFRAMP_CALL_WORDS = 0,             /* kernel(p0, p1, ...) */
  OFFRAMP_CALL_ENVIRONMENT_FIRST = 1, /* kernel(environment, p0, p1, ...) */
  OFFRAMP_CALL_ENVIRONMENT_LAST = 2,  /* the last word is the environment's slot; a CPU kernel
                                         takes one array of pointers to the words */
  OFFRAMP_CALL_VALUES = 3             /* the words are the host addresses of n values, and then
                                         their n sizes; the grid is exactly teams by threads */
};

/* Added to the size of a value that is a float or a double, or a signed integer. */
#define OFFRAMP_VALUE_IS_FLOAT ((uintptr_t)1 << 32)
#define OFFRAMP_VALUE_IS_SIGNED ((uintptr_t)1 << 33)

typedef struct {
  const uintptr_t *parameters;
  size_t parameter_count;
  uint32_t convention;
  uint32_t has_teams;  /* whether the region is a teams construct */
  uint32_t teams[3];   /* 0 leaves the choice to the plugin */
  uint32_t threads[3]; /* likewise */
  uint64_t trip_count;
  uint32_t group_memory;
} offramp_launch;

enum { OFFRAMP_SYMBOL_DEFINED = 0, OFFRAMP_SYMBOL_IMPORTED = 1, OFFRAMP_SYMBOL_WEAK_IMPORT = 2 };

typedef void offramp_symbol_visitor(void *context, const char *name, uint32_t role);

/* Null at the start of a construct. A plugin that works asynchronously stores its queue here, and
 * the runtime calls synchronize before it relies on the work. The work must run in order, and on an
 * accelerator none of it may run after a kernel that fails. */
typedef void *offramp_queue;

/* A device as its vendor's API knows it. */
typedef struct {
  int32_t runtime; /* OpenMP's number for that API, or 0 if there is none */
  int32_t vendor;  /* OpenMP's number for the vendor */
  intptr_t device;
  uintptr_t context;
  uintptr_t stream;
} offramp_foreign;

enum {
  OFFRAMP_FAULT_OTHER = 0,
  OFFRAMP_FAULT_ACCESS = 1,
  OFFRAMP_FAULT_STACK_OVERFLOW = 2,
  OFFRAMP_FAULT_ASSERTION = 3,
  OFFRAMP_FAULT_PANIC = 4,
  OFFRAMP_FAULT_DEADLOCK = 5
};

/* What a kernel did wrong. The runtime presets each field to mean that it is not known. */
typedef struct {
  uint32_t kind;
  uint32_t line;
  const char *file;
  const char *message; /* the kernel's own words, such as those of an assertion */
  uint32_t team[3];
  uint32_t thread[3];
} offramp_fault;

typedef struct {
  uint32_t version; /* OFFRAMP_PLUGIN_VERSION */
  uint32_t size;    /* sizeof(offramp_plugin); the table only grows at its end */

  /* Whether the image is of this plugin's kind. Called before start, so it must be cheap. */
  int32_t (*recognizes)(const offramp_image *image);
  /* Called at most once by a runtime; a Rust program may have several. It may open libraries
   * that register or launch. */
  offramp_status (*start)(int32_t *device_count, offramp_error *error);
  /* Called for each device after start, and again once it is open. */
  offramp_status (*describe)(int32_t device, offramp_description *out, offramp_error *error);
  /* How well the image suits the device: the highest rank wins, and 0 declines with a reason. */
  int32_t (*rank)(int32_t device, const offramp_image *image, offramp_error *error);
  /* Called at most once by a runtime for a device, before any function below. */
  offramp_status (*open)(int32_t device, offramp_error *error);
  /* Each success is paired with one unload_image. */
  offramp_status (*load_image)(int32_t device, const offramp_load *load, uintptr_t *handle,
                               offramp_error *error);
  void (*unload_image)(int32_t device, uintptr_t handle);
  /* Gives a variable's or function's address, or for a kernel the handle that launch takes.
   * Gives 0 if the image lacks the name, which is no failure: a linker drops what is not used. */
  offramp_status (*find_symbol)(int32_t device, uintptr_t handle, const char *name, uint32_t kind,
                                uintptr_t *out, offramp_error *error);
  /* The address must be a multiple of 64. */
  offramp_status (*allocate)(int32_t device, size_t size, uint32_t kind, uintptr_t *address,
                             offramp_error *error);
  offramp_status (*release)(int32_t device, uintptr_t address, uint32_t kind, offramp_error *error);
  offramp_status (*copy)(int32_t device, uint32_t direction, uintptr_t to, uintptr_t from,
                         size_t size, offramp_queue *queue, offramp_error *error);
  offramp_status (*launch)(int32_t device, uintptr_t kernel, const offramp_launch *launch,
                           offramp_queue *queue, offramp_error *error);

  /* The rest may be null. */

  /* Waits for the queue's work, and takes the queue back. */
  offramp_status (*synchronize)(int32_t device, offramp_queue queue, offramp_error *error);
  /* Tells an open device the number that programs know it by, before each load_image. */
  void (*numbered)(int32_t device, int32_t number);
  /* Binds an import of a loaded image. Without it, an image's imports are the plugin's business. */
  offramp_status (*bind)(int32_t device, uintptr_t handle, const offramp_binding *binding,
                         offramp_error *error);
  /* Copies between two of this plugin's devices, and waits. */
  offramp_status (*copy_between)(int32_t to_device, uintptr_t to, int32_t from_device,
                                 uintptr_t from, size_t size, offramp_error *error);
  /* Tells a started plugin of each library that has an image of its kind. `load` has no bindings. */
  void (*library_added)(const offramp_load *load);
  void (*library_removed)(uint64_t library);
  /* A plugin that compiles its images resolves imports with these two in place of `bind`. The first
   * lists what an image defines and imports. The second gives a loaded image the handles of its
   * load's providers, before any of its kernels runs; it may be called more than once. */
  offramp_status (*list_symbols)(const offramp_image *image, offramp_symbol_visitor *visit,
                                 void *context, offramp_error *error);
  offramp_status (*link)(int32_t device, uintptr_t handle, const uintptr_t *providers,
                         size_t provider_count, offramp_error *error);
  /* For the interop construct. Unless `queue` is null, this also gives that queue's stream, after
   * waiting for the work on it. The queue stays the caller's until synchronize. */
  offramp_status (*interop)(int32_t device, offramp_queue *queue, offramp_foreign *out,
                            offramp_error *error);
  /* Called on a thread whose launch or wait has just failed. If a kernel was at fault, this
   * fills in what it knows and gives 1. The strings must last until the thread's next call. */
  int32_t (*last_fault)(offramp_fault *out);
  /* Gives 1 if synchronize would return at once, as after a failure, and else 0. It must not wait.
   * With it, a `nowait` region holds no thread while its kernel runs. The calls for one such queue
   * may each come from a different thread, though never two at once. */
  int32_t (*query)(int32_t device, offramp_queue queue);
  /* Replaces the teams and threads of a launch that has no parameters with those that it would get.
   * It is called only for a log, a trace or a tool. */
  void (*choose_grid)(int32_t device, uintptr_t kernel, offramp_launch *launch);
  /* A plugin with these four has streams: its queues are kept for long, `launch` has read the
   * parameters when it returns, and `interop` gives the stream. `fill` sets `size` bytes to `value`. */
  offramp_status (*fill)(int32_t device, uintptr_t to, uint8_t value, size_t size,
                         offramp_queue *queue, offramp_error *error);
  /* Gives a new event, which takes the time when the queue's work so far is done. */
  offramp_status (*record_event)(int32_t device, offramp_queue *queue, uintptr_t *event,
                                 offramp_error *error);
  /* The time between two events whose queues have been waited for. It is negative if `to` is earlier. */
  offramp_status (*time_events)(int32_t device, uintptr_t from, uintptr_t to, double *seconds,
                                offramp_error *error);
  void (*release_event)(int32_t device, uintptr_t event);
} offramp_plugin;

#ifdef __cplusplus
}
#endif
#endif
