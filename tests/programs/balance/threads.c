// OpenMP, threads that exit or are cancelled with cleanups pending, constructors, a recursive
// main, and exit from deep inside.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define KEEP __attribute__((noinline))

static _Atomic long total;

__attribute__((constructor)) static void before(void) { total += getpid() > 0; }
__attribute__((destructor)) static void after(void) { printf("%ld\n", (long)total); }

static void clean(void *amount) {
  for (long i = 0; i < (long)amount; i++)
    total++;
}

KEEP static void stop(long how) {
  if (how)
    pthread_exit(NULL);
  for (;;)
    pause();
}

static void *worker(void *how) {
  pthread_cleanup_push(clean, (void *)5);
  for (int i = 0; i < 9; i++)
    if (total + i > 0)
      stop((long)how);
  pthread_cleanup_pop(0);
  return NULL;
}

KEEP static int quit(int depth) {
  if (!depth)
    exit(0);
  return quit(depth - 1) + (int)total;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    total += main(argc + 1, argv);
    if (argc > 1)
      return 1;
  }
  for (long how = 0; how < 2; how++) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void *)how);
    if (!how)
      pthread_cancel(thread);
    pthread_join(thread, NULL);
  }
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < 300; i++)
    total += i % 7 ? 1 : 2;
  return argc == 1 ? quit(3) : 0;
}
