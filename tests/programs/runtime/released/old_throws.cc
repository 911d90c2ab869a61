extern "C" void old_leave() { throw 1; }

extern "C" int old_protect(void (*body)()) {
  try {
    body();
  } catch (int) {
    return 1;
  }
  return 0;
}
