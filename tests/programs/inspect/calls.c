// Calls of every kind. Nearly all the work is in `work`, so each caller's share is known.
#include <stdlib.h>

#define KEPT __attribute__((noinline)) static

static volatile int sink;

KEPT void work(void) {
#pragma nounroll
  for (int i = 0; i < 1000; i++) {
    sink = i;
  }
}

KEPT void thrice(void) {
  work();
  work();
  work();
  sink = 3;
}

KEPT void by_tail_call(void) { work(); }

KEPT void odd(int depth);

// NOLINTNEXTLINE(misc-no-recursion)
KEPT void even(int depth) {
  work();
  if (depth > 0) {
    odd(depth - 1);
  }
  sink = 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
KEPT void odd(int depth) {
  even(depth - 1);
  sink = 1;
}

KEPT void recursing(int depth) {
  even(depth);
  sink = 2;
}

KEPT void pointed_to(void) {
  work();
  sink = 4;
}

static void (*volatile pointer)(void) = pointed_to;

KEPT void through_pointer(int times) {
  for (volatile int i = 0; i < times; i++) {
    pointer();
  }
}

KEPT int compare(const void *a, const void *b) {
  work();
  return *(const int *)a - *(const int *)b;
}

KEPT void sorting(int first) {
  int pair[] = {first, 0};
  qsort(pair, 2, sizeof first, compare);
}

int main(int argc, char **argv) {
  (void)argv;
  thrice();
  thrice();
  by_tail_call();
  recursing(argc * 8);
  through_pointer(argc * 7);
  sorting(argc);
}
