/* Salt flows into a basin, step by step. */
#include <stdio.h>

enum { N = 20000, STEPS = 20 };
static double salt[N], inflow[N];

int main(void)
{
  for (int i = 0; i < N; i++) inflow[i] = 1;
  for (int step = 0; step < STEPS; step++) {
#pragma acc parallel loop copy(salt) copyin(inflow)
    for (int i = 0; i < N; i++) salt[i] += inflow[i];
  }
  printf("salt %.0f, expected 20\n", salt[0]);
  return salt[0] != STEPS;
}
