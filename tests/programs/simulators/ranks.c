// Rank N calls `work` 10 * (N + 1) times. With an argument, rank 1 also ends a region twice.
#include <mpi.h>
#include <stdio.h>

static volatile int total;

__attribute__((noinline)) void work(void) { total += 1; }

int main(int argc, char **argv) {
  int rank = 0, sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < 10 * (rank + 1); i++) work();
  const int own = total;
  MPI_Reduce(&own, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%d\n", sum);
  if (rank == 1 && argc > 1) __asm__ volatile("mov $1025,%%eax; xchg %%bx,%%bx" : : "b"(7L), "c"(7L) : "rax");
  return MPI_Finalize();
}
