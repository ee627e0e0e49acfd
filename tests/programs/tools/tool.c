/* An OMPT tool that prints each callback and trace record, and checks what ties them together.
   TOOL_FORM is `plain` or `emi`. TOOL_PAUSE makes it trace only kernels, and only on device 1. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (fprintf(stderr, "tool line %d: %s\n", __LINE__, #c), _exit(1)))
#define LOOK_UP(name) name##_t name = (name##_t)lookup(#name); CHECK(name)

enum { MOST_DEVICES = 8, MOST_BLOCKS = 64, FIRST_OWN_ID = 1 << 20 };

static const char *const REGIONS[] = {[1] = "target", "enter", "exit", "update", [9] = "target-nowait",
                                      "enter-nowait", "exit-nowait", "update-nowait"};
static const char *const OPERATIONS[] = {[1] = "alloc", "to", "from", "delete", "associate", "disassociate"};

static int is_emi, host;
static ompt_function_lookup_t lookup;
static ompt_device_t *devices[MOST_DEVICES];
static uint64_t modules[MOST_DEVICES];
static _Atomic(void *) blocks[MOST_BLOCKS];
static atomic_int buffers;
static atomic_ulong last_id = FIRST_OWN_ID;
static _Thread_local ompt_id_t region, operation;

static const char *side(ompt_scope_endpoint_t endpoint) {
  return endpoint == ompt_scope_begin ? "begin" : "end";
}

/* A return address must be in the program, and not in a runtime. */
static void check_caller(const void *address) {
  Dl_info found;
  CHECK(dladdr(address, &found) && strcmp(found.dli_fname, getenv("TOOL_PROGRAM")) == 0);
}

/* Replaces a block in the list, and says whether it was there. */
static int swap_block(void *old, void *new) {
  for (int i = 0; i < MOST_BLOCKS; i++) {
    void *expected = old;
    if (atomic_compare_exchange_strong(&blocks[i], &expected, new)) return 1;
  }
  return 0;
}

static void note_operation(ompt_target_data_op_t kind, void *from, int from_device, void *to,
                           int to_device, size_t bytes, const void *caller) {
  check_caller(caller);
  if (kind == ompt_target_data_alloc) CHECK(to && swap_block(NULL, to));
  if (kind == ompt_target_data_delete) CHECK(swap_block(from, NULL));
  if (kind == ompt_target_data_transfer_to_device) CHECK(from_device == host && swap_block(to, to));
  if (kind == ompt_target_data_transfer_from_device) CHECK(swap_block(from, from));
  printf("call %s %zu %d>%d\n", OPERATIONS[kind], bytes, from_device, to_device);
}

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                      ompt_data_t *task, ompt_id_t id, const void *caller) {
  check_caller(caller);
  CHECK(task && id && region == (endpoint == ompt_scope_begin ? 0 : id));
  region = endpoint == ompt_scope_begin ? id : 0;
  printf("call %s %s %d\n", side(endpoint), REGIONS[kind], device);
}

static void on_data(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *from,
                    int from_device, void *to, int to_device, size_t bytes, const void *caller) {
  CHECK(target == region && id);
  note_operation(kind, from, from_device, to, to_device, bytes, caller);
}

static void on_submit(ompt_id_t target, ompt_id_t id, unsigned teams) {
  CHECK(target == region && id);
  printf("call kernel %u\n", teams);
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                          ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *target,
                          const void *caller) {
  if (endpoint == ompt_scope_begin) CHECK(target->value == 0), target->value = ++last_id;
  on_target(kind, endpoint, device, task, target->value, caller);
}

/* Says whether this is the end of the operation. */
static int pair(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id) {
  CHECK(target->value == region && operation == (endpoint == ompt_scope_begin ? 0 : *id));
  operation = endpoint == ompt_scope_begin ? *id = ++last_id : 0;
  return endpoint == ompt_scope_end;
}

static void on_data_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *target,
                        ompt_id_t *id, ompt_target_data_op_t kind, void *from, int from_device,
                        void *to, int to_device, size_t bytes, const void *caller) {
  if (pair(endpoint, target, id)) note_operation(kind, from, from_device, to, to_device, bytes, caller);
}

static void on_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *id,
                          unsigned teams) {
  if (pair(endpoint, target, id)) on_submit(target->value, *id, teams);
}

static void print_record(ompt_device_t *device, const ompt_record_ompt_t *record) {
  LOOK_UP(ompt_get_device_time);
  LOOK_UP(ompt_translate_time);
  double (*wall_time)(void) = (double (*)(void))dlsym(RTLD_DEFAULT, "omp_get_wtime");
  double age = wall_time() - ompt_translate_time(device, record->time);
  ompt_device_time_t now = ompt_get_device_time(device);
  CHECK(age > -1 && age < 600 && record->time <= now && record->thread_id);
  CHECK(record->target_id == 0 || (record->target_id > FIRST_OWN_ID) == is_emi);
  if (record->type == (is_emi ? ompt_callback_target_emi : ompt_callback_target)) {
    const ompt_record_target_t *target = &record->record.target;
    CHECK(target->target_id == record->target_id);
    printf("record %s %s %d\n", side(target->endpoint), REGIONS[target->kind], target->device_num);
  } else if (record->type == (is_emi ? ompt_callback_target_submit_emi : ompt_callback_target_submit)) {
    const ompt_record_target_kernel_t *kernel = &record->record.target_kernel;
    CHECK(kernel->end_time > record->time && kernel->end_time <= now);
    printf("record kernel %u\n", kernel->requested_num_teams);
  } else {
    const ompt_record_target_data_op_t *data = &record->record.target_data_op;
    CHECK(record->type == (is_emi ? ompt_callback_target_data_op_emi : ompt_callback_target_data_op));
    CHECK(data->end_time >= record->time && (data->host_op_id > FIRST_OWN_ID) == is_emi);
    check_caller(data->codeptr_ra);
    printf("record %s %zu %d>%d\n", OPERATIONS[data->optype], data->bytes, data->src_device_num,
           data->dest_device_num);
  }
}

static void on_request(int device, ompt_buffer_t **buffer, size_t *bytes) {
  *bytes = 3 * sizeof(ompt_record_ompt_t) + 50;
  *buffer = malloc(*bytes);
  buffers++;
}

static void on_complete(int device, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t cursor,
                        int is_owned) {
  LOOK_UP(ompt_get_record_type);
  LOOK_UP(ompt_get_record_ompt);
  LOOK_UP(ompt_advance_buffer_cursor);
  CHECK(bytes > 0 && is_owned);
  do {
    CHECK(ompt_get_record_type(buffer, cursor) == ompt_record_ompt);
    print_record(devices[device], ompt_get_record_ompt(buffer, cursor));
  } while (ompt_advance_buffer_cursor(devices[device], buffer, bytes, cursor, &cursor));
  free(buffer);
  buffers--;
}

static void on_initialize(int number, const char *type, ompt_device_t *device,
                          ompt_function_lookup_t entry_points, const char *documentation) {
  lookup = entry_points, devices[number] = device;
  printf("device initialize %d %s\n", number, type);
  LOOK_UP(ompt_set_trace_ompt);
  LOOK_UP(ompt_set_trace_native);
  LOOK_UP(ompt_start_trace);
  LOOK_UP(ompt_pause_trace);
  LOOK_UP(ompt_get_device_num_procs);
  CHECK(!lookup("ompt_no_such_function") && ompt_get_device_num_procs(device) > 0);
  CHECK(ompt_set_trace_native(device, 1, 0) == ompt_set_never);
  CHECK(ompt_set_trace_ompt(device, 1, ompt_callback_parallel_begin) == ompt_set_never);
  for (int i = getenv("TOOL_PAUSE") ? 2 : 0; i < 3; i++) {
    unsigned kind = (is_emi ? ompt_callback_target_emi : ompt_callback_target) + i;
    CHECK(ompt_set_trace_ompt(device, 1, kind) == ompt_set_always);
  }
  CHECK(ompt_start_trace(device, on_request, on_complete));
  if (getenv("TOOL_PAUSE")) CHECK(ompt_pause_trace(device, 1) && ompt_pause_trace(device, number != 1));
}

static void on_finalize(int number) {
  LOOK_UP(ompt_flush_trace);
  LOOK_UP(ompt_stop_trace);
  CHECK(ompt_flush_trace(devices[number]) && ompt_stop_trace(devices[number]) && !modules[number]);
  printf("device finalize %d\n", number);
}

static void on_load(int number, const char *file, int64_t offset, void *in_file, size_t bytes,
                    void *on_host, void *on_device, uint64_t module) {
  CHECK(devices[number] && access(file, R_OK) == 0 && bytes > 4 && memcmp(on_host, "\177ELF", 4) == 0);
  modules[number] = module;
  printf("image load %d\n", number);
}

static void on_unload(int number, uint64_t module) {
  CHECK(module && modules[number] == module);
  modules[number] = 0;
  printf("image unload %d\n", number);
}

static int initialize(ompt_function_lookup_t lookup, int initial_device, ompt_data_t *data) {
  LOOK_UP(ompt_set_callback);
#define SET(event, function) \
  CHECK(ompt_set_callback(ompt_callback_##event, (ompt_callback_t)function) == ompt_set_always)
  is_emi = strcmp(getenv("TOOL_FORM"), "emi") == 0;
  host = atoi(getenv("OFFRAMP_CPU_DEVICES"));
  CHECK(initial_device == host || initial_device == -1);
  SET(device_initialize, on_initialize), SET(device_finalize, on_finalize);
  SET(device_load, on_load);
  /* libomp answers that this one never comes, but keeps it. */
  ompt_set_callback(ompt_callback_device_unload, (ompt_callback_t)on_unload);
  if (is_emi)
    SET(target_emi, on_target_emi), SET(target_data_op_emi, on_data_emi), SET(target_submit_emi, on_submit_emi);
  else
    SET(target, on_target), SET(target_data_op, on_data), SET(target_submit, on_submit);
  return 1;
}

static void finalize(ompt_data_t *data) {
  for (int i = 0; i < MOST_BLOCKS; i++) CHECK(!blocks[i]);
  CHECK(buffers == 0);
  puts("ok");
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize, {0}};
  return &tool;
}
