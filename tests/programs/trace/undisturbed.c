// Correct programs that a tracer could upset. The first argument picks one, which exits with 0.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) if (!strcmp(argv[1], name))

// No instruction near this marker is long enough to hold a jump.
__attribute__((noinline)) static uint64_t command(uint64_t number, uint64_t first, uint64_t second) {
  __asm__ volatile("xchg %%bx,%%bx" : "+a"(number) : "b"(first), "c"(second));
  return number;
}

// While the library is loaded, this is its function that starts a region.
extern void (*_Atomic start_in_library)(void);

#ifdef LIBRARY
static void start(void) { command(1024, 4, 5); }
__attribute__((constructor)) static void publish(void) { start_in_library = start; }
__attribute__((destructor)) static void withdraw(void) { start_in_library = NULL; }
#else
void (*_Atomic start_in_library)(void);

static void check(int condition) {
  if (!condition) _exit(1);
}

static void *region(void *unused) {
  command(1024, 2, 3);
  command(1025, 2, 3);
  return unused;
}

// Fills a buffer, and makes the dynamic loader call its hook.
static void work(void) {
  for (int i = 0; i < 2002; i++) region(NULL);
  check(dlopen("./library.so", RTLD_NOW) != NULL);
  start_in_library(), command(1025, 4, 5);
  region(NULL);
}

static volatile sig_atomic_t traps;
static void count_trap(int signal) { traps += signal == SIGTRAP; }

static pthread_barrier_t barrier;
static void *region_in_a_crowd(void *unused) {
  pthread_barrier_wait(&barrier);
  region(NULL), region(NULL);
  return unused;
}

static atomic_int is_done;
static void *load_and_unload(void *unused) {
  while (!is_done) dlclose(dlopen("./library.so", RTLD_NOW));
  return unused;
}

int main(int argc, char **argv) {
  static pthread_t threads[1100];
  sigset_t all, before, now;
  check(argc == 2);
  sigfillset(&all);
  command(1, 0, 0);
  CASE("blocked-trap") {
    signal(SIGTRAP, count_trap);
    sigprocmask(SIG_BLOCK, &all, &before);
    work();
    sigprocmask(SIG_SETMASK, &before, &now);
    raise(SIGTRAP);
    check(traps == 1 && sigismember(&now, SIGTRAP));
  }
  CASE("ignored-trap") signal(SIGTRAP, SIG_IGN), work(), raise(SIGTRAP);
  CASE("pending-trap") {
    int received = 0;
    sigprocmask(SIG_BLOCK, &all, NULL);
    raise(SIGTRAP);
    work();
    check(sigpending(&now) == 0 && sigismember(&now, SIGTRAP) && sigwait(&all, &received) == 0);
  }
  CASE("own-commands") {
    for (uint64_t number = 3; number <= 14; number++) check(command(number, 1, 1) == number || number == 4);
  }
  CASE("many-threads") {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&barrier, NULL, 1100);
    for (int i = 0; i < 1100; i++) check(pthread_create(&threads[i], &small, region_in_a_crowd, NULL) == 0);
    for (int i = 0; i < 1100; i++) pthread_join(threads[i], NULL);
  }
  CASE("fork-during-dlopen") {
    pthread_create(threads, NULL, load_and_unload, NULL);
    for (int i = 0, status = 0; i < 300; i++) {
      if (fork() == 0) {
        if (start_in_library) start_in_library(), command(1025, 4, 5);
        _exit(0);
      }
      check(wait(&status) > 0 && status == 0);
    }
    is_done = 1;
    pthread_join(threads[0], NULL);
  }
  command(2, 0, 0);
  return 0;
}
#endif
