// released-full.o and released-thin.o are this file as release 0.1.0 compiled it:
//   pimcc -O2 -flto=KIND --pim-granularity=loop -c released.c
static volatile int sink;

__attribute__((noinline)) int large(int count) {
  for (int i = 0; i < count; i++) {
    sink = i;
  }
  return count;
}
