// Throws from the end of functions with many blocks, with and without a cleanup.
#include <cstdio>

static volatile int work;

struct Guard {
  ~Guard() { work = work + 1000; }
};

template <int STEPS> __attribute__((always_inline)) static inline void branch() {
  if (work % STEPS)
    work = work + STEPS;
  if constexpr (STEPS > 2)
    branch<STEPS - 1>();
}

__attribute__((noinline)) static int plain(int value) {
  branch<12>();
  if (value >= 0)
    throw value;
  return value;
}

__attribute__((noinline)) static int with_cleanup(int value) {
  const Guard guard;
  branch<12>();
  return plain(value) + value;
}

int main(int argc, char **) {
  for (int i = 0; i < 4; i++) {
    try {
      branch<12>();
      work = with_cleanup(i * argc);
    } catch (int value) {
      std::printf("%d %d %d\n", i, value, work);
    }
  }
}
