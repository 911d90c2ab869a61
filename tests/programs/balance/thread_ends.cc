// Threads that exit or are cancelled, through destructors, a catch, loops and a cleanup of C's.
#include <cstdio>
#include <pthread.h>
#include <unistd.h>
#define KEEP __attribute__((noinline))

extern "C" void with_c_cleanup(void (*body)(void *), void *argument);

static volatile int cleaned;
struct Guard {
  KEEP ~Guard() {
    for (int i = 0; i < cleaned % 3 + 1; i++)
      cleaned = cleaned + 2;
  }
};

KEEP static void stop(void *exits) {
  const Guard guard;
  if (exits)
    pthread_exit(nullptr);
  pthread_cancel(pthread_self());
  while (cleaned >= 0)
    pause();
}

KEEP static void rethrows(void *exits) {
  for (int i = 0; i <= cleaned; i++) {
    const Guard guard;
    try {
      with_c_cleanup(stop, exits);
    } catch (...) {
      cleaned = cleaned + 100;
      throw;
    }
  }
}

static void *worker(void *exits) {
  const Guard guard;
  with_c_cleanup(rethrows, exits);
  return nullptr;
}

int main(int, char **argv) {
  for (void *exits : (void *[]){nullptr, static_cast<void *>(argv)}) {
    pthread_t thread;
    pthread_create(&thread, nullptr, worker, exits);
    pthread_join(thread, nullptr);
  }
  std::printf("%d\n", cleaned);
}
