// Code whose constants say where it was written. The files beside it hold the ids that version 1
// of the hash gave it, so its lines must stay where they are.
#include "located.h"

[[gnu::noinline]] int checked(int n) {
  assert(n < 1000);
  return positive(n);
}

[[gnu::noinline]] int may_throw(int n) {
  if (n > 5000)
    throw n;
  return n;
}

int main(int count, char **) {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < count + 20; i++)
    sum += may_throw(i) + checked(i + 1);
  return sum == 0 ? 1 : 0;
}
