/* __tgt_target_data_begin, _update and _end share the table and the rules of the _mapper forms. */
#include "abi.h"
#include "check.h"

typedef void DataCall(int64_t, int32_t, void **, void **, int64_t *, int64_t *);
static int a[4] = {1, 2, 3, 4};

static void on_middle(DataCall *call, int64_t device, int64_t type) {
  void *base = a, *begin = &a[1];
  int64_t size = 2 * sizeof(int);
  call(device, 1, &base, &begin, &size, &type);
}

int main(void) {
  omp_set_default_device(2);
  on_middle(__tgt_target_data_begin, DEFAULT_DEVICE, MAP_TO);
  CHECK(device_copy(&a[2], 2) == 3);
  CHECK(!omp_target_is_present(&a[1], 0) && !omp_target_is_present(&a[0], 2));
  a[1] = 20;
  on_middle(__tgt_target_data_update, 2, MAP_TO);
#pragma omp target map(tofrom : a[1 : 2])
  a[2] += a[1];
  CHECK(a[2] == 3);
  on_middle(__tgt_target_data_update, 2, MAP_FROM);
  CHECK(a[2] == 23);

  a[2] = 30;
  on_middle(__tgt_target_data_begin, 2, MAP_TO | MAP_ALWAYS);
  a[2] = -1;
  on_middle(__tgt_target_data_end, 2, MAP_FROM);
  CHECK(a[2] == -1);
  on_middle(__tgt_target_data_end, 2, MAP_FROM | MAP_DELETE);
  CHECK(a[2] == 30 && !omp_target_is_present(&a[1], 2));
  puts("ok");
}
