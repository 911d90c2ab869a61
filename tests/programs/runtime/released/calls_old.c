void old_call(void (*body)(void));

static void body(void) {}

int main(void) {
  for (int i = 0; i < 7; i++)
    old_call(body);
}
