#include <stdio.h>

static int square(int x) { return x * x; }

int nest(int n, int k) {
  int sum = 0;
  for (int i = 0; i < n; ++i)
    for (int j = 0; j < n; ++j)
      sum += k * 3 + i + j;
  return sum;
}

int main(int argc, char **argv) {
  printf("%d\n", nest(square(argc + 1), 5));
  return 0;
}
