// longjmp across several frames, through a pointer, and out of signal handlers on either stack.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#define KEEP __attribute__((noinline))

static jmp_buf plain;
static sigjmp_buf masked;
static void *builtin[5];
static void (*volatile indirect)(jmp_buf, int) = longjmp;
static int *volatile nowhere;
static volatile int work;

static void on_signal(int signal) { siglongjmp(masked, signal); }

KEEP static void leave(int how) {
  switch (how) {
  case 0: longjmp(plain, 1);
  case 1: indirect(plain, 2); break;
  case 2: raise(SIGUSR1); break;
  case 3: work = *nowhere; break;
  default: __builtin_longjmp(builtin, 1);
  }
  work++;
}

KEEP static int descend(int depth, int how) {
  char grows[depth + 1];
  grows[depth] = (char)depth;
  for (int i = 0; i < 3; i++) {
    work += work % 3 ? i : grows[depth];
    if (i == 1 && depth)
      work += descend(depth - 1, how);
    else if (i == 1)
      leave(how);
  }
  return work;
}

KEEP static int attempt(int how) {
  volatile int tries = 0;
  while (tries < 3) {
    tries++;
    if (how < 2) {
      if (!setjmp(plain))
        descend(tries, how);
    } else if (how < 4) {
      if (!sigsetjmp(masked, 1))
        descend(tries, how);
    } else if (!__builtin_setjmp(builtin)) {
      descend(tries, how);
    }
  }
  return tries;
}

int main(void) {
  char high[1 << 16];
  stack_t stack = {.ss_sp = high, .ss_size = sizeof high};
  sigaltstack(&stack, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  int total = 0;
  for (int how = 0; how < 5; how++)
    total += attempt(how);
  if (!setjmp(plain))
    longjmp(plain, 1);
  printf("%d %d\n", total, work);
}
