// Code whose lines and names are easily lost. The tests find lines by their comments.
#include <algorithm>
#include <array>
#include <concepts>
#include <cstdio>
#include <numeric>
#include <vector>

#ifndef SIZE
#define SIZE 300
#endif

namespace {
inline long inlined_sum(const volatile int *values, int count) {
  long sum = 0;
#pragma nounroll
  for (int i = 0; i < count; i++) { // inlined loop
    sum += values[i];
  }
  return sum;
}

template <std::integral T, int N> [[gnu::noinline]] T scaled(T x) {
  for (volatile int i = 0; i < N; i = i + 1) { // sized loop
    x = (x * 3) + 1;
  }
  return x;
}

[[gnu::noinline]] void copy(double *__restrict to, const double *__restrict from, long count) {
  for (long i = 0; i < count; i++) {
    to[i] = from[i]; // copying
  }
}

[[gnu::noinline]] void rows(volatile int *values, int count) {
#pragma omp parallel for
  for (int i = 0; i < count; i++) { // outer loop
#pragma nounroll
    for (int j = 0; j < count; j++) { // inner loop
      values[i] = values[i] + j;
    }
  }
}
} // namespace

int main(int argc, char ** /*argv*/) {
  const int count = SIZE + argc;
  std::vector<int> values(count);
  std::vector<double> from(count, 0.5);
  std::vector<double> to(count);
  rows(values.data(), count);
  copy(to.data(), from.data(), count);
  const long sum = inlined_sum(values.data(), count);
  std::iota(values.rbegin(), values.rend(), 0);
  std::sort(values.begin(), values.end());                                      // sorting
  const double dot = std::inner_product(to.begin(), to.end(), from.begin(), 0.0); // product
  std::printf("%ld %g %u %lu\n", sum, dot, scaled<unsigned, SIZE>(count), scaled<unsigned long, 7>(count));
}
