// usage: workloads NAME SIZE ROUNDS
// Kernels from cache-friendly to missing every level. SIZE is a number of 8-byte elements, and a
// power of two.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL __attribute__((noinline)) static uint64_t

static uint64_t mix(uint64_t x) {
  x *= 0x9e3779b97f4a7c15U;
  return (x ^ x >> 29) * 0xbf58476d1ce4e5b9U >> 20;
}

KERNEL fill(uint64_t *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    data[i] = (i * 1664525 + 1013904223) & (size - 1);
  return 0;
}

KERNEL stream(uint64_t *data, size_t size) {
  const size_t quarter = size / 4;
  for (size_t i = 0; i < quarter; i++)
    data[i] = data[quarter + i] + 3 * data[2 * quarter + i];
  return data[1];
}

KERNEL gather(uint64_t *data, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size / 8; i++)
    sum += data[mix(i + data[0]) & (size - 1)];
  return data[0] = sum;
}

KERNEL chase(uint64_t *data, size_t size) {
  uint64_t at = data[0];
  for (size_t i = 0; i < size / 8; i++)
    at = data[at];
  return data[0] = at;
}

KERNEL multiply(uint64_t *data, size_t size) {
  size_t n = 1;
  while (3 * (n + 1) * (n + 1) <= size)
    n++;
  const uint64_t *a = data + n * n, *b = a + n * n;
  for (size_t i = 0; i < n; i++)
    for (size_t k = 0; k < n; k++)
      for (size_t j = 0; j < n; j++)
        data[i * n + j] += a[i * n + k] * b[k * n + j];
  return data[1];
}

static void sift(uint64_t *heap, size_t at, size_t size) {
  const uint64_t value = heap[at];
  for (size_t child; (child = 2 * at + 1) < size; at = child) {
    child += child + 1 < size && heap[child + 1] > heap[child];
    if (heap[child] <= value)
      break;
    heap[at] = heap[child];
  }
  heap[at] = value;
}

KERNEL sort(uint64_t *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    data[i] = mix(data[i] + i);
  for (size_t i = size / 2; i-- > 0;)
    sift(data, i, size);
  while (--size > 0) {
    const uint64_t top = data[0];
    data[0] = data[size];
    data[size] = top;
    sift(data, 0, size);
  }
  return data[0];
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    uint64_t (*run)(uint64_t *, size_t);
  } kernels[] = {{"stream", stream}, {"gather", gather}, {"chase", chase}, {"multiply", multiply}, {"sort", sort}};
  if (argc != 4)
    return 2;
  const size_t size = strtoul(argv[2], NULL, 0), rounds = strtoul(argv[3], NULL, 0);
  uint64_t *data = aligned_alloc(4096, size * sizeof *data);
  if (!data)
    return 1;
  uint64_t result = fill(data, size);
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
    if (strcmp(kernels[i].name, argv[1]) == 0)
      for (size_t round = 0; round < rounds; round++)
        result += kernels[i].run(data, size);
  free(data);
  return printf("%llu\n", (unsigned long long)result) < 0;
}
