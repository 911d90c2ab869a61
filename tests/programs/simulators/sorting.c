// Short blocks, tight loops, a switch and calls, in which markers are most of the instructions.
enum { COUNT = 2000 };
static unsigned values[COUNT];

__attribute__((noinline)) static void sort(unsigned *first, int count) {
  if (count < 2) return;
  int low = 0;
  for (int i = 1; i < count; i++) {
    if (first[i] >= first[0]) continue;
    const unsigned value = first[i];
    first[i] = first[++low];
    first[low] = value;
  }
  const unsigned pivot = first[0];
  first[0] = first[low];
  first[low] = pivot;
  sort(first, low);
  sort(first + low + 1, count - low - 1);
}

__attribute__((noinline)) static unsigned mix(unsigned state, unsigned value) {
  switch (value >> 8 & 7) {
    case 0: return state + value;
    case 1: return state / (value | 1);
    case 2: return state << (value & 3);
    case 3: return state ^ value;
    default: return state * 3;
  }
}

int main(void) {
  unsigned state = 1;
  for (int i = 0; i < COUNT; i++) values[i] = state = state * 1664525 + 1013904223;
  sort(values, COUNT);
  for (int i = 0; i < COUNT; i++) state = mix(state, values[i]);
  return state == 12345;
}
