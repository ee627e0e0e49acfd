/* Its own OMPT tool hears of an allocation before that has an address, then of the same item's copy, and of a
   `nowait` region with the data of its target task. */
#include "check.h"

#include <omp-tools.h>

enum { TARGET_TASK = 77 };
static char order[32];
static int early, in_target_task;

static void on_data(ompt_scope_endpoint_t end, ompt_data_t *task, ompt_data_t *target, ompt_id_t *id,
                    ompt_target_data_op_t kind, void *from, int from_device, void *to, int to_device,
                    size_t bytes, const void *caller) {
  if (kind == ompt_target_data_alloc) early += (to != NULL) != (end == ompt_scope_end);
  if (end != ompt_scope_begin || strlen(order) > 30) return;
  if (kind == ompt_target_data_alloc) strcat(order, "a");
  if (kind == ompt_target_data_transfer_to_device) strcat(order, "c");
}

static void on_task(ompt_data_t *parent, const ompt_frame_t *frame, ompt_data_t *task, int flags, int waits,
                    const void *caller) {
  task->value = TARGET_TASK;
}

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task,
                      ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  in_target_task += target_task && target_task->value == TARGET_TASK;
}

static int start(ompt_function_lookup_t lookup, int device, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  set(ompt_callback_target_data_op_emi, (ompt_callback_t)on_data);
  set(ompt_callback_task_create, (ompt_callback_t)on_task);
  set(ompt_callback_target_emi, (ompt_callback_t)on_target);
  return 1;
}

static void stop(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {start, stop};
  return &tool;
}

int main(void) {
  int x[100] = {1}, y[100] = {2}, z[100];
#pragma omp target map(to : x) map(tofrom : y) map(from : z)
  z[0] = y[0] += x[0];
  CHECK(y[0] == 3 && z[0] == 3 && !early && !in_target_task);
  CHECK(strstr(order, "ac") && strstr(strstr(order, "ac") + 2, "ac") && strlen(order) == 5);

#pragma omp target map(y) nowait
  y[0]++;
#pragma omp taskwait
  CHECK(y[0] == 4 && in_target_task == 2);
  puts("ok");
}
