// An ifunc resolver that calls a marked helper, which the program calls again later.
#include <stdint.h>
#include <stdio.h>

static volatile int events;

void pimcc_region_start(uint64_t function, uint64_t block) { events += function != block; }
void pimcc_region_end(uint64_t function, uint64_t block) { events += function != block; }

__attribute__((noinline)) static int has_feature(void) { return events >= 0; }
static int answer(void) { return 42; }
static int (*resolve(void))(void) { return has_feature() ? answer : NULL; }
int chosen(void) __attribute__((ifunc("resolve")));

int main(void) { printf("%d %d\n", chosen(), has_feature()); }
