// Large enough for its code to be generated in parts, with every kind of tie between them.
#include <cstdio>
#define KEEP __attribute__((noinline))

static long total;
static thread_local long per_thread = 3;
static const char *const names[] = {"zero", "one", "two"};
__attribute__((weak)) extern const int replaced = 1;

struct Base {
  KEEP Base();
  virtual long value() const { return 1; }
};
Base::Base() { total++; }
static Base constructed;

KEEP inline long shared_counter() {
  static long calls = total + 5;
  return ++calls;
}

KEEP static long jumps(int where) {
  static void *const labels[] = {&&even, &&odd};
  goto *labels[where & 1];
even:
  return 2;
odd:
  return shared_counter();
}

template <int N> KEEP static long step(volatile long *cells) {
#pragma unroll
  for (int i = 0; i < 40; i++)
    if (cells[i % 4] & (i + N))
      cells[(i + 1) % 4] = cells[i % 4] % 1000 + N;
  total += jumps(N) + per_thread++ + names[cells[0] % 3][1] + replaced;
  if constexpr (N == 0)
    throw Base();
  else
    return step<N - 1>(cells) + 1;
}

KEEP static void last(long value) {
  static int calls_of_last = 41;
  std::printf("%s %ld %d\n", "total", total + value, ++calls_of_last);
}

int main(int argc, char **) {
  volatile long cells[4] = {argc, 2, 3, 4};
  for (int i = 0; i <= argc; i++) {
    try {
      step<60>(cells);
    } catch (const Base &thrown) {
      last(thrown.value());
    }
  }
}
