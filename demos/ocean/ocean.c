/* A current slowed by bottom drag. One of its fields never reaches the device. */
#include <stdio.h>
#include <stdlib.h>

static double *u, *v, *depth, *drag;

static double *field(int n, double value)
{
  double *cells = malloc(n * sizeof *cells);
  for (int i = 0; i < n; i++) cells[i] = value;
  return cells;
}

static void setup(int n)
{
  u = field(n, 0), v = field(n, 1), depth = field(n, 40), drag = field(n, 0.02);
#pragma acc enter data copyin(u[0:n], v[0:n], depth[0:n])
}

static void push(int n)
{
#pragma acc parallel loop present(u[0:n], depth[0:n])
  for (int i = 0; i < n; i++)
    u[i] += 9.81 * depth[i] / 250;
}

static void brake(int n)
{
#pragma acc parallel loop present(u[0:n], v[0:n], drag[0:n])
  for (int i = 0; i < n; i++) {
    u[i] *= 1 - drag[i];
    v[i] *= 1 - drag[i];
  }
}

int main(void)
{
  int n = 200;
  setup(n);
  for (int step = 1; step <= 8; step++) {
    push(n);
    if (step > 3) brake(n);
    if (step % 2 == 0) {
#pragma acc update self(u[0:n])
      printf("step %d: u = %.3f\n", step, u[0]);
    }
  }
#pragma acc exit data delete(u[0:n], v[0:n], depth[0:n], drag[0:n])
  return 0;
}
