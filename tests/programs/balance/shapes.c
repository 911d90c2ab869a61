// Code that markers could break: tail calls, naked functions, asm goto, computed goto, ifuncs,
// the red zone, and rbx as the base pointer.
#include <stdio.h>
#define KEEP __attribute__((noinline))

KEEP int must_odd(long n);
KEEP int must_even(long n) {
  if (!n)
    return 1;
  __attribute__((musttail)) return must_odd(n - 1);
}
int must_odd(long n) {
  if (!n)
    return 0;
  __attribute__((musttail)) return must_even(n - 1);
}

static volatile long visits;
KEEP int odd(long n);
KEEP int even(long n) { return n ? odd(n - 1) : 1; }
int odd(long n) { return n ? even(n - 1) : 0; }
KEEP void pong(long n);
KEEP void ping(long n) {
  visits++;
  if (n)
    pong(n - 1);
}
void pong(long n) {
  if (n % 2)
    ping(n - 1);
  else if (n)
    ping(n - 2);
}

__attribute__((naked)) long fourth(long a, long b, long c, long d) { __asm__("mov %rcx,%rax; ret"); }

KEEP int jumps(int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    int copy;
    __asm__ goto("mov %1,%0; cmp $5,%1; je %l[out]" : "=&r"(copy) : "r"(i) : "cc" : out);
    sum += copy;
  }
out:
  return sum;
}

KEEP int interpret(const char *code) {
  static void *const operations[] = {&&stop, &&add, &&twice};
  int value = 0;
  goto *operations[(int)*code++];
add:
  value++;
  goto *operations[(int)*code++];
twice:
  for (int i = value; i > 0; i--)
    value += visits > 0;
  goto *operations[(int)*code++];
stop:
  return value;
}

static int chosen(void) { return 7; }
static void *choose(void) { return chosen; }
int resolved(void) __attribute__((ifunc("choose")));

KEEP long red_zone(long x) {
  volatile long kept = x;
  if (x > 1)
    kept += 2;
  return kept;
}

KEEP void fill(int *to, int n) {
  for (int i = 0; i < n; i++)
    to[i] = i;
}
KEEP int base_pointer(int n, int a, int b, int c, int d, int e, int on_stack) {
  _Alignas(64) int aligned[16];
  int grows[n & 15];
  fill(aligned, 16);
  fill(grows, n);
  return aligned[n & 15] + grows[1] + a + b + c + d + e + on_stack;
}

int main(int argc, char **argv) {
#ifdef __OPTIMIZE__
  const long deep = 1000000L * argc;
#else
  const long deep = 1000L * argc;
#endif
  ping(deep);
  printf("%d %d %ld ", must_even(1000000L * argc), even(deep), visits);
  printf("%ld %d %d ", fourth(1, 2, 3, 4), jumps(9 * argc), interpret("\1\2\1\2"));
  printf("%d %ld %d\n", resolved(), red_zone(argc + 4), base_pointer(argc + 3, 1, 2, 3, 4, 5, 6));
}
