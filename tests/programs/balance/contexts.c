// Threads of the program's own, which take turns on one kernel thread.
#include <stdio.h>
#include <ucontext.h>
#define KEEP __attribute__((noinline))

static ucontext_t scheduler, fibers[2];
static char stacks[2][1 << 16];
static volatile int total;

KEEP static void yield(int self) {
  swapcontext(&fibers[self], &scheduler);
  total++;
}

static void fiber(int self) {
  for (int i = 0; i < 3; i++) {
    total += self + i;
    yield(self);
  }
}

KEEP static void again(void) {
  static ucontext_t mark;
  static volatile int rounds;
  getcontext(&mark);
  if (++rounds < 3)
    setcontext(&mark);
  total += rounds;
}

int main(void) {
  for (int i = 0; i < 2; i++) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], (void (*)(void))fiber, 1, i);
  }
  for (int turn = 0; turn < 8; turn++)
    swapcontext(&scheduler, &fibers[turn % 2]);
  again();
  printf("%d\n", total);
}
