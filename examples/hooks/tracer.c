// Hooks for --pim-marker=call that print the first regions of each thread as a tree.
//
//     pimcc --pim-marker=call --pim-granularity=function -I wrappers \
//         examples/stencil/stencil.c examples/hooks/tracer.c -o stencil
//
// For VTune, call __itt_task_begin and __itt_task_end here.
#include <inttypes.h>
#include <pimcc.h>
#include <stdio.h>

enum { MOST_LINES = 20 };
static _Thread_local int depth, lines;

void pimcc_region_start(uint64_t function_id, uint64_t block_id) {
  if (lines++ < MOST_LINES)
    fprintf(stderr, "%*s%016" PRIx64 ":%" PRIu64 "\n", 2 * depth, "", function_id, block_id);
  depth++;
}

void pimcc_region_end(uint64_t function_id, uint64_t block_id) {
  (void)function_id, (void)block_id;
  depth--;
}
