// Under -O2 -g this has every kind of debug record: assignments to variables in memory, values that
// are computed from several others, labels, inlined calls, and loops that name their place.
void escape(int *);
int risky(int);

static int twice(int n) { return 2 * n; }

[[gnu::noinline]] int fill(int n, int m) {
  int cells[4] = {n, m, 0, 1};
  [[maybe_unused]] int product = n * m;
  escape(cells);
  for (int i = 0; i < n; ++i) {
    cells[i & 3] = twice(i);
    escape(cells);
  }
  return cells[1];
}

int guarded(int n) {
  int cell = n;
  escape(&cell);
again:
  try {
    cell = risky(fill(cell, 3));
  } catch (...) {
    cell = 7;
  }
  escape(&cell);
  if (cell > 9) goto again;
  return cell;
}
