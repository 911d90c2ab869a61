#include "marker.h"

__attribute__((constructor)) static void on_load(void) { regions(0xc0, 1); }

void library_work(void) { regions(0x11b, 2); }
