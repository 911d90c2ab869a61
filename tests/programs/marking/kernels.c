// Long and short functions and loops, a thread, and code that only an argument runs.
#include <pthread.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))
enum { ROWS = 60, COLUMNS = 1500 };

static volatile unsigned cells[COLUMNS];

KEEP static unsigned mix(unsigned value) { return (value * 31) ^ (value >> 3); }

KEEP static unsigned fib(unsigned n) { return n < 2 ? n : fib(n - 1) ^ (fib(n - 2) + 1); }

// Both loops are long, and the function that they call is short.
KEEP static void wide(int rows) {
#pragma clang loop unroll(disable)
  for (int i = 0; i < rows; i++)
#pragma clang loop unroll(disable)
    for (int j = 0; j < COLUMNS; j++)
      cells[j] = mix(cells[j] + i);
}

// Only the outer loop is long.
KEEP static void narrow(int columns) {
#pragma clang loop unroll(disable)
  for (int i = 0; i < 3000; i++)
#pragma clang loop unroll(disable)
    for (int j = 0; j < columns; j++)
      cells[j] += i;
}

KEEP static void row(int n) {
#pragma clang loop unroll(disable)
  for (int j = 0; j < n; j++)
    cells[j] ^= j;
}

KEEP static void *report(void *text) { return puts(text) < 0 ? text : NULL; }

// Its work is in a tail call.
static void *worker(void *text) { return report(text); }

KEEP static void unused_step(int n) {
  for (int j = 0; j < n; j++)
    cells[j] += 2;
}

KEEP static void unused(int n) {
  for (int i = 0; i < 1000; i++)
    unused_step(n);
}

int main(int count, char **arguments) {
  pthread_t thread = 0;
  if (count > 1)
    unused(count);
  wide(ROWS + count);
  narrow(4 + count);
#pragma clang loop unroll(disable)
  for (int i = 0; i < 500; i++)
    row(600 + count);
  printf("%u %u\n", fib(17 + count), cells[3]);
  return pthread_create(&thread, NULL, worker, "done") || pthread_join(thread, NULL);
}
