// Code whose instructions depend on the processor's features and on the rules for floating point.
double dot(const double *a, const double *b, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += a[i] * b[i];
  return sum;
}

float mixed(float a, float b, float c) {
  const float product = a * b;
  const float least = product < c ? product : c;
  return (product + c) / __builtin_sqrtf(b) - (0 - least) + 0.0F;
}

// It asks for more than the flags give.
__attribute__((target("avx512f"))) void scale(float *values, int n) {
  for (int i = 0; i < n; i++)
    values[i] *= 3;
}
