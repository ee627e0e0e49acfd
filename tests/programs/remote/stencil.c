/* stencil DEVICES: the heat equation on a plate whose rows are split among every device. Neighbours
   swap their edge rows directly. The host solves the whole plate, and the two must agree exactly. */
#include "check.h"

enum { ROWS = 64, COLUMNS = 48, STEPS = 10, MOST = 8 };

#pragma omp declare target
static long heat_at(const long *cell) {
  return (4 * cell[0] + cell[-1] + cell[1] + cell[-COLUMNS] + cell[COLUMNS]) / 8;
}
#pragma omp end declare target

static long plate[2][(ROWS + 2) * COLUMNS], gathered[ROWS * COLUMNS];

static void copy_rows(long *to, int target, const long *from, int source, int rows) {
  CHECK(omp_target_memcpy(to, from, rows * sizeof(long[COLUMNS]), 0, 0, target, source) == 0);
}

int main(int count, char **arguments) {
  int devices = omp_get_num_devices(), host = omp_get_initial_device(), ran_on[MOST];
  CHECK(count == 2 && devices == atoi(arguments[1]) && devices <= MOST && ROWS % devices == 0);
  int rows = ROWS / devices;
  for (long i = 0; i < (ROWS + 2) * COLUMNS; i++) plate[0][i] = plate[1][i] = i * i % 1009 * 1000;

  long *part[2][MOST];
  for (int side = 0; side < 2; side++)
    for (int device = 0; device < devices; device++) {
      CHECK(part[side][device] = omp_target_alloc((rows + 2) * sizeof(long[COLUMNS]), device));
      copy_rows(part[side][device], device, plate[0] + device * rows * COLUMNS, host, rows + 2);
    }

  for (int step = 0; step < STEPS; step++) {
    long **old = part[step % 2], **new = part[!(step % 2)];
    for (int device = 0; device < devices; device++) {
      long *from = old[device], *to = new[device];
#pragma omp target teams distribute parallel for nowait device(device) is_device_ptr(from, to)     \
    map(from : ran_on[device : 1])
      for (int i = COLUMNS; i < (rows + 1) * COLUMNS; i++) {
        if (i % COLUMNS != 0 && i % COLUMNS != COLUMNS - 1) to[i] = heat_at(from + i);
        if (i == COLUMNS) ran_on[device] = omp_is_initial_device() ? -1 : omp_get_device_num();
      }
    }
#pragma omp taskwait
    for (int below = 1; below < devices; below++) {
      copy_rows(new[below], below, new[below - 1] + rows * COLUMNS, below - 1, 1);
      copy_rows(new[below - 1] + (rows + 1) * COLUMNS, below - 1, new[below] + COLUMNS, below, 1);
    }

    for (int i = COLUMNS; i < (ROWS + 1) * COLUMNS; i++)
      if (i % COLUMNS != 0 && i % COLUMNS != COLUMNS - 1)
        plate[!(step % 2)][i] = heat_at(plate[step % 2] + i);
  }

  for (int device = 0; device < devices; device++) {
    CHECK(ran_on[device] == device);
    copy_rows(gathered + device * rows * COLUMNS, host, part[STEPS % 2][device] + COLUMNS, device, rows);
  }
  CHECK(memcmp(gathered, plate[STEPS % 2] + COLUMNS, sizeof gathered) == 0);
  puts("ok");
}
