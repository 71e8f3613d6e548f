/* A kernel adds to an array that it reaches through a struct. */
#include <stdio.h>
#include <stdlib.h>

struct field { int n; double *cells; };

int main(void)
{
  struct field rain = {100, calloc(100, sizeof(double))};
#pragma acc enter data copyin(rain)
#pragma acc parallel loop present(rain)
  for (int i = 0; i < 100; i++) rain.cells[i] += 3;
#pragma acc exit data delete(rain)
  printf("rain %.0f, expected 3\n", rain.cells[0]);
  return rain.cells[0] != 3;
}
