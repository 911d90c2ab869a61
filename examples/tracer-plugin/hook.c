// The hooks that tracer.rs calls. They print one row on stderr for each access.
#include <inttypes.h>
#include <stdio.h>

// With -flto, the link would drop a hook before the pass has added any call of it.
#define HOOK __attribute__((used))

static void print_row(uint64_t function, uint64_t block, uint64_t kind, uint64_t start, uint64_t size) {
  static const char *const kinds[] = {"load", "store", "update"};
  (void)fprintf(stderr, "%016" PRIx64 ":%" PRIu64 " %s %#" PRIx64 " %" PRIu64 "\n", function, block,
                kinds[kind], start, size);
}

// The size is 0 for a vector lane that its mask switches off.
HOOK void trace_access(const void *address, uint64_t size, uint64_t kind, uint64_t line,
                       uint64_t function, uint64_t block) {
  for (uint64_t start = (uintptr_t)address; size > 0;) {
    uint64_t room = line ? line - start % line : size;
    uint64_t part = size < room ? size : room;
    print_row(function, block, kind, start, part);
    start += part;
    size -= part;
  }
}

HOOK void trace_roi(uint64_t starts) { (void)fputs(starts ? "roi start\n" : "roi end\n", stderr); }
