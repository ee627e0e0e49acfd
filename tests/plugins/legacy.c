/* A `__tgt_rtl_*` plugin with two CPU devices, which writes its calls to standard error.

   It has the interface of early 2024, less the functions that the adapter never calls. With
   -DQUEUED_16 it has LLVM 16's, and like that release's GPU plugins it runs a kernel only in
   synchronize. LEGACY_FAIL names a function that fails, and LEGACY_ZERO_COPY asks for zero-copy. */
#include "example.c"

#define NOTE(format, ...) fprintf(stderr, "legacy: " format "\n", ##__VA_ARGS__)

struct entry {
  void *address;
  const char *name;
  size_t size;
  int32_t flags, data;
};

struct table {
  struct entry *first, *last;
};

struct image {
  const uint8_t *start, *end;
  struct table entries;
};

struct descriptor {
  int32_t count;
  struct image *images;
  struct table entries;
};

struct arguments {
  uint32_t version, count;
  void *clauses[6];
  uint64_t trip_count, flags;
  uint32_t teams[3], threads[3], group_memory;
};

enum { DEVICES = 2, FAILED = -1, DEFAULT_MEMORY = 3 };

static int is_started, is_open[DEVICES];
static offramp_error ignored;

static int32_t status_of(const char *function) {
  const char *failing = getenv("LEGACY_FAIL");
  return failing && strcmp(failing, function) == 0 ? FAILED : 0;
}

/* A real plugin would crash if the order of calls were wrong. */
static void require(int holds) {
  if (!holds) abort();
}

int32_t __tgt_rtl_init_plugin(void) {
  require(!is_started++);
  return status_of("init_plugin");
}

int32_t __tgt_rtl_number_of_devices(void) { return status_of("number_of_devices") ? 0 : DEVICES; }

int32_t __tgt_rtl_is_valid_binary(const struct image *image) {
  require(is_started);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->start;
  return image->end - image->start >= sizeof *header &&
         memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_X86_64;
}

int32_t __tgt_rtl_init_device(int32_t id) {
  require(!is_open[id]++);
  return status_of("init_device");
}

static void note_library(const char *what, const struct descriptor *library) {
  require(library->count == 1 && __tgt_rtl_is_valid_binary(library->images));
  NOTE("%s %s", what, library->entries.first->name);
}

int32_t __tgt_rtl_register_lib(const struct descriptor *library) {
  note_library("added", library);
  return 0;
}

int32_t __tgt_rtl_unregister_lib(const struct descriptor *library) {
  note_library("removed", library);
  return 0;
}

/* Blocks are off the alignment that Offramp demands. */
void *__tgt_rtl_data_alloc(int32_t id, int64_t size, void *host, int32_t kind) {
  uintptr_t block;
  require(is_open[id] && kind == DEFAULT_MEMORY);
  return allocate(id, size + 16, 0, &block, &ignored) == OFFRAMP_OK ? (char *)block + 16 : NULL;
}

int32_t __tgt_rtl_data_delete(int32_t id, void *block, int32_t kind) {
  require((uintptr_t)block % 64 == 16);
  free((char *)block - 16);
  return 0;
}

int32_t __tgt_rtl_data_submit(int32_t id, void *device, void *host, int64_t size) {
  memcpy(device, host, size);
  return status_of("data_submit");
}

int32_t __tgt_rtl_data_retrieve(int32_t id, void *host, void *device, int64_t size) {
  memcpy(host, device, size);
  return 0;
}

static int32_t open_image(int32_t id, const struct image *image, uintptr_t *handle) {
  require(is_open[id]);
  offramp_load load = {.image = {image->start, image->end - image->start}};
  return status_of("load_binary") || load_image(id, &load, handle, &ignored) ? FAILED : 0;
}

static int32_t call(int32_t id, uintptr_t kernel, const uintptr_t *words, const ptrdiff_t *offsets,
                    const struct arguments *arguments, uint32_t convention) {
  uintptr_t parameters[MAX_WORDS];
  require(arguments->count < MAX_WORDS);
  for (uint32_t i = 0; i < arguments->count; i++) parameters[i] = words[i] + offsets[i];
  NOTE("launch %d with %u teams", id, arguments->teams[0]);
  offramp_launch record = {parameters, arguments->count, convention};
  return status_of("launch_kernel") || launch(id, kernel, &record, NULL, &ignored) ? FAILED : 0;
}

#ifdef QUEUED_16

struct table *__tgt_rtl_load_binary(int32_t id, const struct image *image) {
  static struct entry entries[64];
  static struct table table = {entries};
  uintptr_t handle;
  if (open_image(id, image, &handle) != 0) return NULL;
  table.last = entries;
  for (struct entry *entry = image->entries.first; entry < image->entries.last; entry++)
    *table.last++ = (struct entry){dlsym(((struct loaded *)handle)->library, entry->name)};
  return &table;
}

struct queued {
  uintptr_t kernel;
  const uintptr_t *words;
  const ptrdiff_t *offsets;
  struct arguments arguments;
};

int32_t __tgt_rtl_launch_kernel(int32_t id, uintptr_t kernel, const uintptr_t *words,
                                const ptrdiff_t *offsets, struct arguments *arguments,
                                struct queued **queue) {
  require(queue && !*queue);
  *queue = malloc(sizeof **queue);
  **queue = (struct queued){kernel, words, offsets, *arguments};
  return 0;
}

int32_t __tgt_rtl_synchronize(int32_t id, struct queued **queue) {
  struct queued work = **queue;
  free(*queue);
  *queue = NULL;
  return call(id, work.kernel, work.words, work.offsets, &work.arguments, OFFRAMP_CALL_WORDS);
}

#else

int32_t __tgt_rtl_load_binary(int32_t id, const struct image *image, uintptr_t *handle) {
  return open_image(id, image, handle);
}

int32_t __tgt_rtl_get_function(uintptr_t handle, const char *name, uintptr_t *out) {
  return find_symbol(0, handle, name, OFFRAMP_ENTRY_KERNEL, out, &ignored) || !*out;
}

int32_t __tgt_rtl_get_global(uintptr_t handle, uint64_t size, const char *name, uintptr_t *out) {
  require(size > 0);
  return find_symbol(0, handle, name, OFFRAMP_ENTRY_VARIABLE, out, &ignored) || !*out;
}

/* No caller in C or Rust could make a valid asynchronous record. */
int32_t __tgt_rtl_launch_kernel(int32_t id, uintptr_t kernel, const uintptr_t *words,
                                const ptrdiff_t *offsets, struct arguments *arguments,
                                void *asynchronous) {
  require(!asynchronous);
  return call(id, kernel, words, offsets, arguments,
              arguments->version >= 3 ? OFFRAMP_CALL_ENVIRONMENT_FIRST : OFFRAMP_CALL_WORDS);
}

int32_t __tgt_rtl_is_data_exchangable(int32_t from, int32_t to) { return from != to; }

int32_t __tgt_rtl_data_exchange(int32_t from_id, void *from, int32_t to_id, void *to,
                                int64_t size) {
  NOTE("exchange from %d to %d", from_id, to_id);
  memcpy(to, from, size);
  return 0;
}

int32_t __tgt_rtl_set_device_offset(int32_t offset) {
  NOTE("offset %d", offset);
  return 0;
}

int32_t __tgt_rtl_use_auto_zero_copy(int32_t id) {
  require(is_open[id]);
  return getenv("LEGACY_ZERO_COPY") != NULL;
}

#endif
