/* Chooses what pimcc marks, from the source. Other compilers build the same code without markers. */
#ifndef PIMCC_H
#define PIMCC_H

#include <stdint.h>

#ifdef __clang__
/* Marks this function, and no function of this file that is not chosen too, like --pim-only. */
#define PIMCC_ONLY __attribute__((annotate("pimcc_only"), noinline))
/* Leaves this function unmarked, like --pim-skip. */
#define PIMCC_SKIP __attribute__((annotate("pimcc_skip"), noinline))
/* Start and end the region of interest, in the simulator's bytes that --pim-marker chooses. They
   take the place of the region around main. */
#define PIMCC_ROI_START() __asm__ __volatile__("/* pimcc: roi start */" ::: "memory")
#define PIMCC_ROI_END() __asm__ __volatile__("/* pimcc: roi end */" ::: "memory")
#else
#define PIMCC_ONLY
#define PIMCC_SKIP
#define PIMCC_ROI_START() ((void)0)
#define PIMCC_ROI_END() ((void)0)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Define these two for --pim-marker=call. They are not called for code that they run themselves. */
void pimcc_region_start(uint64_t function_id, uint64_t block_id);
void pimcc_region_end(uint64_t function_id, uint64_t block_id);

#ifdef __cplusplus
}
#endif

#endif
