/* An ordinary MPI program, with nothing of weir in it: each rank passes a mebibyte to the next. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 1 << 18 };
static int out[COUNT], in[COUNT];

int main(int argc, char** argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

    for (int i = 0; i < COUNT; i++) out[i] = rank + i;
    MPI_Sendrecv(out, COUNT, MPI_INT, next, 0, in, COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += in[i] != previous + i;

    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks passed 1 MiB each round a ring, with %d wrong values.\n", ranks, wrong);
    MPI_Finalize();
    return wrong != 0;
}
