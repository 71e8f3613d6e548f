/* A helper warms an array on the device, and its caller wants the result. */
#include <stdio.h>

static void warm(double *heat, int n)
{
#pragma acc enter data copyin(heat[0:n])
#pragma acc parallel loop present(heat[0:n])
  for (int i = 0; i < n; i++) heat[i] += 5;
}

int main(void)
{
  static double heat[100] = {20};
#pragma acc enter data copyin(heat)
  warm(heat, 100);
#pragma acc exit data copyout(heat)
  printf("heat %.0f, expected 25\n", heat[0]);
  return heat[0] != 25;
}
