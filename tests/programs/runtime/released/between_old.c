// Has its frames between old ones when those jump or throw.
void old_leave(void);
int old_protect(void (*body)(void));
void old_call(void (*body)(void));

static volatile int work;

static void inner(void) {
  old_leave();
  work++;
}

static void outer(void) {
#ifdef THROUGH_OLD
  old_call(inner);
#else
  inner();
#endif
  work++;
}

int main(void) { return old_protect(outer) + old_protect(outer) - 2; }
