/* Structured, unstructured and asynchronous OpenACC data movement. */
#include <stdio.h>

enum { N = 100000 };
static double a[N], b[N], c[N];

int main(void)
{
  double sum = 0;
  for (int i = 0; i < N; i++) a[i] = i;
#pragma acc enter data copyin(a) create(b)
  for (int step = 0; step < 4; step++) {
#pragma acc parallel loop present(a, b) async(1)
    for (int i = 0; i < N; i++) b[i] = a[i] + step;
#pragma acc update self(b[0:1000]) async(1)
#pragma acc wait(1)
    sum += b[999];
  }
#pragma acc parallel loop present(b) copyout(c) reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += c[i] = 2 * b[i];
#pragma acc exit data delete(a, b)
  printf("%.0f %.0f\n", sum, c[N - 1]);
  return 0;
}
