// Calls tick in the ways that could lose or split its count: counted WAY [ARGUMENT]
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#define KEEP __attribute__((noinline))

static volatile int work;

KEEP void tick(void) { work++; }

KEEP static void *ticks(void *times) {
  for (long i = 0; i < (long)times; i++)
    tick();
  return NULL;
}

static void in_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, body, argument);
  pthread_join(thread, NULL);
}

KEEP void kernel(void) {
  ticks((void *)1000);
  in_thread(ticks, (void *)10000);
  if (fork() == 0)
    _exit(ticks((void *)100000) != NULL);
  wait(NULL);
}

static ucontext_t fiber, home, other;
static pthread_barrier_t both;

// Two threads run this loop at once, one of them in a frame that began on the other.
KEEP static void spin(int moves) {
  if (moves)
    swapcontext(&fiber, &home);
  pthread_barrier_wait(&both);
  for (long i = 0; i < 20000000; i++)
    __asm__ volatile("");
}

static void fiber_body(void) {
  spin(1);
  setcontext(&other);
}

static void *adopt(void *unused) {
  swapcontext(&other, &fiber);
  return unused;
}

static void move_fiber(void) {
  static char stack[1 << 16];
  pthread_barrier_init(&both, NULL, 2);
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&fiber, fiber_body, 0);
  swapcontext(&home, &fiber);
  pthread_t thread;
  pthread_create(&thread, NULL, adopt, NULL);
  spin(0);
  pthread_join(thread, NULL);
}

static int is(const char *way, const char *name) { return strcmp(way, name) == 0; }

int main(int argc, char **argv) {
  char *again[] = {argv[0], "once", NULL};
  const char *way = argv[1];
  ticks((void *)(is(way, "once") ? 1L : 100L));
  if (is(way, "daemon") && daemon(0, 1) == 0)
    tick();
  if (is(way, "exec-bare") && chdir("/") == 0)
    execve(again[0], again, (char *[]){NULL});
  if (is(way, "exec-closed")) {
    closefrom(3);
    execv(again[0], again);
  }
  if (is(way, "spawn"))
    return posix_spawn(NULL, again[0], NULL, NULL, again, environ);
  if (is(way, "environment") && chdir("/") == 0) {
    setenv("PIMCC_PROFILE", "/absent/elsewhere", 1);
    in_thread(ticks, (void *)1);
    ((void (*)(void))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "tock"))();
  }
  if (is(way, "fiber"))
    move_fiber();
  if (is(way, "kernel")) {
    kernel();
    in_thread(ticks, (void *)10);
    tick();
  }
  return 0;
}
