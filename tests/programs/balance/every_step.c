// A signal handler jumps out after each instruction of a call in turn. The processor's trap flag
// sends the signals, and the handler keeps count of the regions as a simulator would.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#define START_STEPPING() __asm__ volatile("pushfq; orq $0x100,(%%rsp); popfq" ::: "memory")
#define STOP_STEPPING() __asm__ volatile("pushfq; andq $~0x100,(%%rsp); popfq" ::: "memory")

static sigjmp_buf back;
static volatile int steps_left, open_regions, markers, sink;

static void on_step(int number, siginfo_t *info, void *context) {
  const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (--steps_left == 0) {
    START_STEPPING();
    siglongjmp(back, 1);
  }
  if (memcmp((void *)registers[REG_RIP], "\x66\x87\xdb", 3) == 0) {
    open_regions += registers[REG_RAX] == 1024 ? 1 : -1;
    markers++;
  }
}

__attribute__((noinline)) static int leaf(int n) { return sink += n; }

#define FOUR(statement) statement statement statement statement

__attribute__((noinline)) int interrupted(int n) {
  volatile unsigned char frame[200];
  int sum = frame[n] = 0;
  // This never runs, and makes the function large.
  if (n & 2) {
    FOUR(FOUR(FOUR(FOUR(if (sink) sink = leaf(n);))))
  }
  if (__builtin_expect(n & 1, 0))
    sum = leaf(n) * leaf(n + 1);
  sink = leaf(sum);
#ifdef RETURNS_CONSTANT
  return 1;
#else
  return sum * n + 3;
#endif
}

int main(void) {
  struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_NODEFER};
  sigaction(SIGTRAP, &action, NULL);
  for (volatile int steps = 1; steps_left <= 0; steps++) {
    steps_left = steps;
    if (!sigsetjmp(back, 0)) {
      START_STEPPING();
      sink = interrupted(1);
    }
    STOP_STEPPING();
    if (open_regions != 0)
      return printf("%d regions are open after %d steps\n", open_regions, steps) > 0;
  }
  return markers == 0;
}
