/* The example plugin, made to misbehave and to write its calls to standard error.

   Copies of the built file serve as the plugins alpha, beta and gamma. Each reads its options from
   the variable UNRULY_<name>, separated by spaces:

     devices=N      how many devices it has; one by default
     flags=A,B,...  each device's flags; the last stands for the rest
     kind=WORD      it takes text images `WORD-RANKS`, with a digit for each device, in place of
                    x86-64 ones. Their kernels only write which image they are from.
     fail=F         the function F fails; F may end with the number of a device, as in `open1`
     memory=BYTES   how much can be allocated at once
     deferred       copies and launches only happen in synchronize
     table=HOW      its table is null, newer, lacking, stump, short or long

   A program that exports on_plugin_call hears of the calls during which it may interfere. */
#include "example.c"

#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>

__attribute__((weak)) void on_plugin_call(const char *function);

static const char *name;
static char options[256];
static atomic_size_t allocated;

/* What follows `key` in the options, or null. */
static const char *option(const char *key) {
  const char *found = strstr(options, key);
  return found ? found + strlen(key) : NULL;
}

static int is_set(const char *key, const char *value) {
  char whole[64];
  snprintf(whole, sizeof whole, " %s=%s ", key, value);
  return option(whole) != NULL;
}

static void note(const char *format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s: %s\n", name, text);
}

static void tell_program(const char *function) {
  if (on_plugin_call) on_plugin_call(function);
}

static int fails(const char *function, int32_t device, offramp_error *error) {
  char on_device[32];
  snprintf(on_device, sizeof on_device, "%s%d", function, device);
  if (!is_set("fail", function) && !is_set("fail", on_device)) return 0;
  snprintf(error->text, sizeof error->text, "%s was told to fail", function);
  return 1;
}

static int takes_text(void) { return option(" kind=") != NULL; }

__attribute__((constructor)) static void construct(void) { tell_program("constructor"); }

static int32_t unruly_recognizes(const offramp_image *image) {
  tell_program("recognizes");
  if (!takes_text()) return recognizes(image);
  size_t length = strcspn(option(" kind="), " ");
  return image->size > length && memcmp(image->bytes, option(" kind="), length) == 0;
}

static offramp_status unruly_start(int32_t *device_count, offramp_error *error) {
  note("start");
  tell_program("start");
  *device_count = option(" devices=") ? atoi(option(" devices=")) : 1;
  return fails("start", 0, error) ? OFFRAMP_FAILED : OFFRAMP_OK;
}

static offramp_status unruly_describe(int32_t device, offramp_description *out,
                                      offramp_error *error) {
  if (fails("describe", device, error)) return OFFRAMP_FAILED;
  *out = (offramp_description){.name = "Unruly device", .arch = "test"};
  char *next = (char *)option(" flags=");
  for (int32_t i = 0; next && i <= device; i++) {
    out->flags = strtoul(next, &next, 10);
    next = *next == ',' ? next + 1 : NULL;
  }
  return OFFRAMP_OK;
}

static int32_t unruly_rank(int32_t device, const offramp_image *image, offramp_error *error) {
  if (!takes_text()) return rank(device, image, error);
  size_t digit = strcspn(option(" kind="), " ") + 1 + device;
  fail(error, "it is for another model");
  return digit < image->size ? image->bytes[digit] - '0' : 0;
}

static offramp_status unruly_open(int32_t device, offramp_error *error) {
  note("open %d", device);
  tell_program("open");
  return fails("open", device, error) ? OFFRAMP_FAILED : OFFRAMP_OK;
}

static offramp_status unruly_load(int32_t device, const offramp_load *load, uintptr_t *handle,
                                  offramp_error *error) {
  if (fails("load", device, error)) return OFFRAMP_FAILED;
  if (!takes_text()) return load_image(device, load, handle, error);
  *handle = (uintptr_t)strndup((const char *)load->image.bytes, load->image.size);
  return OFFRAMP_OK;
}

static void unruly_unload(int32_t device, uintptr_t handle) {
  takes_text() ? free((void *)handle) : unload_image(device, handle);
}

static offramp_status unruly_find(int32_t device, uintptr_t handle, const char *symbol,
                                  uint32_t kind, uintptr_t *out, offramp_error *error) {
  if (fails(kind == OFFRAMP_ENTRY_KERNEL ? "find_kernel" : "find_variable", device, error))
    return OFFRAMP_FAILED;
  *out = handle;
  return takes_text() ? OFFRAMP_OK : find_symbol(device, handle, symbol, kind, out, error);
}

static offramp_status unruly_allocate(int32_t device, size_t size, uint32_t kind,
                                      uintptr_t *address, offramp_error *error) {
  if (fails("allocate", device, error)) return OFFRAMP_FAILED;
  if (option(" memory=") && allocated + size > strtoul(option(" memory="), NULL, 10)) {
    note("out of memory");
    return OFFRAMP_OUT_OF_MEMORY;
  }
  offramp_status status = allocate(device, size, kind, address, error);
  if (status == OFFRAMP_OK) allocated += malloc_usable_size((void *)*address);
  return status;
}

static offramp_status unruly_release(int32_t device, uintptr_t address, uint32_t kind,
                                     offramp_error *error) {
  if (option(" memory=")) note("release");
  allocated -= malloc_usable_size((void *)address);
  return release(device, address, kind, error);
}

/* A copy, or a launch if it has a kernel. A queue is a list of these, the newest first. */
struct work {
  struct work *earlier;
  uintptr_t kernel, to, from;
  size_t size;
  offramp_launch launch;
};

static offramp_status perform(int32_t device, struct work *work, offramp_error *error) {
  if (!work->kernel) return copy(device, 0, work->to, work->from, work->size, NULL, error);
  if (takes_text()) {
    note("device %d runs %s", device, (const char *)work->kernel);
    return OFFRAMP_OK;
  }
  note("launch %d", device);
  return launch(device, work->kernel, &work->launch, NULL, error);
}

static offramp_status submit(int32_t device, struct work work, offramp_queue *queue,
                             offramp_error *error) {
  if (!option(" deferred ")) return perform(device, &work, error);
  work.earlier = *queue;
  *queue = memcpy(malloc(sizeof work), &work, sizeof work);
  return OFFRAMP_OK;
}

static offramp_status unruly_copy(int32_t device, uint32_t direction, uintptr_t to, uintptr_t from,
                                  size_t size, offramp_queue *queue, offramp_error *error) {
  if (fails(direction == OFFRAMP_TO_HOST ? "download" : "upload", device, error))
    return OFFRAMP_FAILED;
  return submit(device, (struct work){.to = to, .from = from, .size = size}, queue, error);
}

static offramp_status unruly_launch(int32_t device, uintptr_t kernel, const offramp_launch *launch,
                                    offramp_queue *queue, offramp_error *error) {
  if (fails("launch", device, error)) return OFFRAMP_FAILED;
  return submit(device, (struct work){.kernel = kernel, .launch = *launch}, queue, error);
}

static offramp_status unruly_synchronize(int32_t device, offramp_queue queue,
                                         offramp_error *error) {
  if (fails("synchronize", device, error)) return OFFRAMP_FAILED;
  struct work *work = queue;
  offramp_status status =
      work->earlier ? unruly_synchronize(device, work->earlier, error) : OFFRAMP_OK;
  if (status == OFFRAMP_OK) status = perform(device, work, error);
  free(work);
  return status;
}

/* Libraries are named by their first entry. */
static struct {
  uint64_t number;
  char *title;
} libraries[64];
static atomic_int library_count;

static void added(const offramp_load *load) {
  const char *title = load->entry_count ? load->entries[0].name : "nothing";
  int slot = library_count++;
  libraries[slot].title = strdup(title);
  libraries[slot].number = load->library;
  note("added %s", title);
}

static void removed(uint64_t library) {
  int slot = library_count - 1;
  while (slot >= 0 && libraries[slot].number != library) slot--;
  note("removed %s", slot < 0 ? "a stranger" : libraries[slot].title);
}

/* The table ends where its size says, right before a page that cannot be read. */
static const offramp_plugin *before_guard_page(const offramp_plugin *table) {
  size_t page = getpagesize();
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) abort();
  char *place = memset(pages + page - table->size, 0xff, table->size);
  return memcpy(place, table, table->size < sizeof *table ? table->size : sizeof *table);
}

static const offramp_plugin *table_for(const char *own_name) {
  char variable[32];
  snprintf(variable, sizeof variable, "UNRULY_%s", name = own_name);
  snprintf(options, sizeof options, " %s ", getenv(variable) ? getenv(variable) : "");
  offramp_plugin table = {
      .version = OFFRAMP_PLUGIN_VERSION + is_set("table", "newer"),
      .size = sizeof table,
      .recognizes = unruly_recognizes,
      .start = unruly_start,
      .describe = unruly_describe,
      .rank = unruly_rank,
      .open = unruly_open,
      .load_image = unruly_load,
      .unload_image = unruly_unload,
      .find_symbol = unruly_find,
      .allocate = unruly_allocate,
      .release = unruly_release,
      .copy = is_set("table", "lacking") ? NULL : unruly_copy,
      .launch = unruly_launch,
      .synchronize = unruly_synchronize,
      .library_added = added,
      .library_removed = removed,
  };
  if (is_set("table", "stump")) table.size = offsetof(offramp_plugin, launch);
  if (is_set("table", "short")) table.size = offsetof(offramp_plugin, synchronize);
  if (is_set("table", "long")) table.size += 64;
  return is_set("table", "null") ? NULL : before_guard_page(&table);
}

const offramp_plugin *offramp_plugin_alpha(void) { return table_for("alpha"); }
const offramp_plugin *offramp_plugin_beta(void) { return table_for("beta"); }
const offramp_plugin *offramp_plugin_gamma(void) { return table_for("gamma"); }
