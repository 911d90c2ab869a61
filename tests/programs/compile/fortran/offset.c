int offset(void) { return 100; }
