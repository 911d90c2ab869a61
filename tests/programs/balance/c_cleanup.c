// Without -fexceptions, the unwinder reaches this cleanup with a longjmp.
#include <pthread.h>
#include <stdio.h>

static volatile int rounds = 2;

static void clean(void *text) { puts(text); }

void with_c_cleanup(void (*body)(void *), void *argument) {
  pthread_cleanup_push(clean, "cleaned");
  for (int i = 0; i < rounds; i++)
    body(argument);
  pthread_cleanup_pop(0);
}
