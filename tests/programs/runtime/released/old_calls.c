static volatile int calls;

void old_call(void (*body)(void)) {
  body();
  calls++;
}
