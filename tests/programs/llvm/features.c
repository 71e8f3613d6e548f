/* A correct program that uses members, globals, tasks and the routines. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

struct grid { int n; double *x; };
double gain = 2;
#pragma omp declare target enter(gain)

int main(void)
{
  struct grid g = {8, calloc(8, sizeof(double))};
  double late[4] = {0}, sum = 0, raw[2] = {1, 2};
#pragma omp target enter data map(to: g, g.x[0:8])
#pragma omp target data map(tofrom: sum)
  {
#pragma omp target teams distribute parallel for reduction(+: sum)
    for (int i = 0; i < 8; i++)
      sum += g.x[i] = gain;
  }
#pragma omp target nowait map(tofrom: late)
  late[3] = 1;
#pragma omp taskwait
  double *block = omp_target_alloc(sizeof raw, 0);
  omp_target_memcpy(block, raw, sizeof raw, 0, 0, 0, omp_get_initial_device());
  omp_target_free(block, 0);
  printf("%g %g\n", sum, late[3]);
  return 0;
}
