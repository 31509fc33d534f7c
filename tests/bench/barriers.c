/* The time of one MPI_Barrier. */
#include <mpi.h>
#include <stdio.h>

enum { WARM_UP = 1000, ROUNDS = 10000 };

int main(int argc, char** argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < WARM_UP; i++) MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < ROUNDS; i++) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("barrier_ns %.4g\n", (MPI_Wtime() - start) / ROUNDS * 1e9);
    return MPI_Finalize();
}
