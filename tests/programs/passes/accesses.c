// Holds the accesses that a pass reports against what the processor does. A byte was stored if it
// changes, and loaded if changing it changes the outcome.
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SIZE = 192, LOADED = 1, STORED = 2 };
typedef int Ints __attribute__((ext_vector_type(8)));
typedef _Bool Mask __attribute__((ext_vector_type(8)));
struct Large {
  char bytes[40];
};

_Alignas(64) char memory[SIZE];
char *base = memory;  // LLVM would widen a masked load from an array whose size it knows.
char result[64];
int switches[8] = {0, -1, -2, 1, 0, -1, 0, 5};
int indices[8] = {1, -3, 9, 2, 20, 7, 0, 4};
long long far_indices[2] = {-5, 11};
size_t length = 21;
static char reported[SIZE];

#define AT(type, offset) ((type *)(base + (offset)))
#define VECTOR(array) _mm256_loadu_si256((__m256i *)(array))
#define HALF(array) _mm_loadu_si128((__m128i *)(array))
#define KEEP(value) ({ __auto_type kept = (value); memcpy(result, &kept, sizeof kept); })
#define INTS(array) ((Ints)VECTOR(array))
#define MASK __builtin_convertvector(INTS(switches) < 0, Mask)

__attribute__((noinline)) void by_value(struct Large large) { memcpy(result, &large, sizeof large); }

#define CASES(X)                                                                           \
  X(load, KEEP(*AT(short, 6)))                                                             \
  X(store, *AT(double, 8) = 0.1)                                                           \
  X(long_double, *AT(long double, 16) = 0.1L)                                              \
  X(exchange, KEEP(__atomic_exchange_n(AT(int, 12), 1, __ATOMIC_SEQ_CST)))                 \
  X(copy, memcpy(memory + 90, memory + 3, length))                                         \
  X(move, memmove(memory + 50, memory + 1, length))                                        \
  X(set, memset(memory + 7, 1, length))                                                    \
  X(argument, by_value(*AT(struct Large, 24)))                                             \
  X(masked_load, KEEP(__builtin_masked_load(MASK, AT(int, 32), INTS(indices))))            \
  X(masked_store, __builtin_masked_store(MASK, INTS(indices), AT(int, 32)))                \
  X(expand, KEEP(__builtin_masked_expand_load(MASK, AT(int, 32), INTS(indices))))          \
  X(compress, __builtin_masked_compress_store(MASK, INTS(indices), AT(int, 32)))           \
  X(gather, KEEP(__builtin_masked_gather(MASK, INTS(indices), AT(int, 32), INTS(indices)))) \
  X(scatter, __builtin_masked_scatter(MASK, INTS(indices), INTS(switches), AT(int, 32)))   \
  X(x86_load, KEEP(_mm256_maskload_epi32(AT(int, 4), VECTOR(switches))))                   \
  X(x86_store, _mm256_maskstore_ps(AT(float, 4), VECTOR(switches), _mm256_set1_ps(0.1F)))  \
  X(x86_bytes, _mm_maskmoveu_si128(HALF(indices), HALF(switches), memory + 5))             \
  X(x86_unaligned, KEEP(_mm256_lddqu_si256(AT(__m256i, 32))))                              \
  X(x86_gather, KEEP(_mm256_mask_i32gather_ps(_mm256_setzero_ps(), AT(float, 64),          \
                                              VECTOR(indices), (__m256)VECTOR(switches), 8))) \
  X(x86_half_gather, KEEP(_mm_i64gather_epi32(AT(int, 64), HALF(far_indices), 2)))

#define DEFINE(name, code) \
  __attribute__((noinline)) void case_##name(void) { code; }
CASES(DEFINE)

void trace_roi(uint64_t starts) {}

void trace_access(const char *address, uint64_t size, uint64_t kind, uint64_t line, uint64_t function,
                  uint64_t block) {
  uint64_t start = (uintptr_t)address - (uintptr_t)memory;
  for (uint64_t at = start; at < SIZE && at < start + size; ++at) reported[at] |= (char)(kind + 1);
}

// Runs a case on memory that is full of `fill`, but for one byte. `outcome` gets all that it left.
static void run(void (*code)(void), int fill, int odd_byte, char *outcome) {
  memset(memory, fill, SIZE);
  if (odd_byte >= 0) memory[odd_byte] ^= 1;
  code();
  memcpy(outcome, memory, SIZE);
  memcpy(outcome + SIZE, result, sizeof result);
}

static void check(const char *name, void (*code)(void)) {
  char usual[SIZE + sizeof result], other[sizeof usual];
  int touched = 0, wrong = 0;
  memset(reported, 0, SIZE);
  run(code, 0x55, -1, usual);
  for (int at = 0; at < SIZE; ++at) {
    run(code, 0x55, at, other);
    int truth = other[at] == usual[at] ? STORED : 0;
    other[at] = usual[at];
    truth |= memcmp(usual, other, sizeof usual) != 0 ? LOADED : 0;
    touched += truth != 0;
    wrong += truth != reported[at];
  }
  printf("%s %s\n", name, touched > 0 && wrong == 0 ? "right" : "WRONG");
}

#define CHECK(name, code) check(#name, case_##name);
int main(void) { CASES(CHECK) }
