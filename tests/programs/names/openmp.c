/* OpenMP, for both GCC and clang. */
#include <stdlib.h>

struct grid { int n; double *x; };
static double table[10];

__attribute__((noinline)) static void step(int n, double *a, double *b, double *c)
{
  // => copyin a; copyin b; copyout c; implicit copy table
#pragma omp target teams distribute parallel for map(to: a[0:n], b[0:n]) \
    map(from: c[0:n])
  for (int i = 0; i < n; i++)
    c[i] = a[i] + b[i] + table[i];
}

int main(int argc, char **argv)
{
  int n = argc + 7;
  double *u = calloc(n, 8), *v = calloc(n, 8), *w = calloc(n, 8), sum = 0;
  step(n, u, v, w);
  // => copyin u; copyin v; create w
#pragma omp target enter data map(to: u[0:n], v[0:n]) map(alloc: w[1:n - 1])
  // => copy sum
#pragma omp target map(tofrom: sum)
  sum += 1;
  // => copyout v; copyout u
#pragma omp target update from(v[2:2], u[0:n])
  // => delete u; delete v; copyout w
#pragma omp target exit data map(release: u[0:n], v[0:n]) map(from: w[1:n - 1])
  return argv == NULL;
}
