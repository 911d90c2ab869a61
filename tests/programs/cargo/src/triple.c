__attribute__((noinline)) unsigned triple(unsigned number) { return 3 * number; }
