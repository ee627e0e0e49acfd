/* ping-pong BYTES: prints the nanoseconds that rank 0 takes to send that much to rank 1 and get it back.
   ping-pong BYTES echo: is the far end of the same, on standard input and output. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int echo(char *buffer, long size) {
  for (;;) {
    for (long done = 0, step; done < size; done += step)
      if ((step = read(0, buffer + done, size - done)) <= 0) return 0;
    for (long done = 0, step; done < size; done += step)
      if ((step = write(1, buffer + done, size - done)) <= 0) return 1;
  }
}

int main(int count, char **arguments) {
  int size = atoi(arguments[1]), rank, trips = size > 1 << 20 ? 5 : 20000;
  char *buffer = memset(malloc(size), 1, size);
  if (count > 2) return echo(buffer, size);

  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double began = 0;
  for (int trip = -trips / 5; trip < trips; trip++) {
    if (trip == 0) began = MPI_Wtime();
    if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("%.0f\n", (MPI_Wtime() - began) / trips * 1e9);
  return MPI_Finalize();
}
