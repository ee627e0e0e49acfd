/* The heat equation on a ring that is split among MPI ranks, which swap their edges at each step.
   Each rank checks its part against the whole ring, solved on the host. */
#include "check.h"
#include <mpi.h>

enum { PART = 256, STEPS = 50, MOST_RANKS = 8 };

int main(int count, char **arguments) {
  static long ring[2][PART * MOST_RANKS], part[PART + 2], next[PART + 2];
  int rank, ranks, device = -1;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(ranks <= MOST_RANKS && on_device());
  int size = PART * ranks, left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
  for (int i = 0; i < size; i++) ring[0][i] = i * i * 1000L;
  memcpy(part + 1, ring[0] + rank * PART, PART * sizeof *part);

#pragma omp target data map(tofrom : part) map(alloc : next)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target update from(part[1])
#pragma omp target update from(part[PART])
    MPI_Sendrecv(part + 1, 1, MPI_LONG, left, 0, part + PART + 1, 1, MPI_LONG, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(part + PART, 1, MPI_LONG, right, 1, part, 1, MPI_LONG, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
#pragma omp target update to(part[0])
#pragma omp target update to(part[PART + 1])
#pragma omp target map(from : device) /* one step */
    {
      for (int i = 1; i <= PART; i++) next[i] = (part[i - 1] + 2 * part[i] + part[i + 1]) / 4;
      for (int i = 1; i <= PART; i++) part[i] = next[i];
      device = omp_get_device_num();
    }
  }

  for (int step = 0; step < STEPS; step++) {
    long *now = ring[step % 2], *then = ring[1 - step % 2];
    for (int i = 0; i < size; i++)
      then[i] = (now[(i + size - 1) % size] + 2 * now[i] + now[(i + 1) % size]) / 4;
  }
  CHECK(memcmp(part + 1, ring[STEPS % 2] + rank * PART, PART * sizeof *part) == 0);
  printf("rank %d on device %d ok\n", rank, device);
  MPI_Finalize();
}
