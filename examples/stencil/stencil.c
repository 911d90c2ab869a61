// A loop-bound program with one streaming kernel and one that jumps around in memory.
// usage: stencil [STEPS]
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, CELLS = SIDE * SIDE };
static float grid[2][CELLS];

__attribute__((noinline)) void smooth(float *restrict to, const float *restrict from) {
#pragma omp parallel for
  for (int row = 1; row < SIDE - 1; row++)
    for (int at = row * SIDE + 1; at < (row + 1) * SIDE - 1; at++)
      to[at] = (from[at - 1] + from[at + 1] + from[at - SIDE] + from[at + SIDE]) / 4;
}

__attribute__((noinline)) double gather(const float *from) {
  double sum = 0;
  for (unsigned i = 0; i < CELLS; i++)
    sum += from[i * 40503U % CELLS];
  return sum;
}

int main(int argc, char **argv) {
  const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
  for (int i = 0; i < CELLS; i++)
    grid[0][i] = (float)(i % 17);
  for (long step = 0; step < steps; step++)
    smooth(grid[(step + 1) % 2], grid[step % 2]);
  printf("%.1f\n", gather(grid[steps % 2]));
  return 0;
}
