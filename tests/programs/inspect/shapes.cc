// Code of many shapes, for the tests of pimtool's binary commands. Nothing is inlined, so that the
// tests can tell how often each function and loop runs.
#include <cstdio>
#define KEEP __attribute__((noinline))

struct Key {
  int value;
};
long table[64];
volatile int rows = 30, columns = 20;

KEEP bool operator<(const Key &a, const Key &b) {
  return a.value < b.value; // </script><!-- <img src=x onerror="document.title='injected'"> &amp;
}

KEEP long grid(int height, int width) {
  long sum = 0;
#pragma clang loop unroll(disable)
  for (int y = 0; y < height; y++) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (int x = 0; x < width; x++)
      sum += table[(x * y) & 63] ^ x;
  }
  return sum;
}

KEEP double pick(int key, double a, double b) {
  switch (key) {
  case 0: return a;
  case 1: table[1]++; break;
  case 2: a += b; break;
  case 3: table[3] = 1; return b;
  case 4: table[9] ^= key; break;
  case 5: return 2.5;
  }
  return key > 9 ? a : b;
}

KEEP void risky(int value) {
  if (value % 7 == 0)
    throw Key{value};
}

KEEP int guarded(int value) {
  try {
    risky(value);
  } catch (const Key &key) {
    return key.value;
  }
  return 0;
}

// Its base pointer is rbx, which the markers must park.
KEEP int aligned(int size) {
  alignas(64) volatile char fixed[64];
  volatile char *moving = static_cast<char *>(__builtin_alloca(size));
  moving[0] = fixed[0] = 1;
  return moving[0] + fixed[0];
}

KEEP int never_called(int value) { return value * 77; }

// Its symbol is a spreadsheet formula with Graphviz escapes.
KEEP int odd(int value) asm("=1+1 <b>\\N&lt;");
int odd(int value) { return value + rows; }

int main() {
  double total = aligned(rows) + odd(1);
  for (int i = 0; i < rows; i++)
    total += grid(i, columns) + pick(i % 8, i, total) + guarded(i) + (Key{i} < Key{columns});
  std::printf("%g\n", total);
}
