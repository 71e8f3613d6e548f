/* What correct programs do with heap memory that kernels also use. It prints only `ok`. */
#include <assert.h>
#include <fcntl.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 4096 };

struct mesh {
  int cells;
  double *values;
};

/* No clause names the array, as is usual under managed memory. */
static void add(double *values, int count, double amount)
{
#ifdef _OPENMP
#pragma omp target teams distribute parallel for
#else
#pragma acc parallel loop deviceptr(values)
#endif
  for (int i = 0; i < count; i++) values[i] += amount;
}

static void through_a_member(struct mesh *mesh)
{
#ifdef _OPENMP
#pragma omp target map(to : mesh[0:1])
#else
#pragma acc parallel loop copyin(mesh[0:1], mesh->values[0:N])
#endif
  for (int i = 0; i < mesh->cells; i++) mesh->values[i] += 1;
}

int main(void)
{
  double *values = calloc(N, sizeof *values), *copy = malloc(N * sizeof *copy);
  add(values, N, 1);
  struct mesh local = {N, values}, *remote = malloc(sizeof *remote);
  *remote = local;
  through_a_member(&local);
  through_a_member(remote);

  int file = open("values", O_RDWR | O_CREAT, 0600);
  assert(write(file, values, N * sizeof *values) == N * sizeof *values); /* the system call */
  add(values, N, 100);
  assert(pread(file, values, N * sizeof *values, 0) == N * sizeof *values);
  add(values, N, 1);

  int status;
  if (fork() == 0) _exit(values[N - 1] != 4);
  assert(wait(&status) > 0 && status == 0);

  memcpy(copy, values, N * sizeof *values); /* the library call */
  add(values, N, 1);
  values = realloc(values, 3 * N * sizeof *values);
  add(values, N, 1);
  assert(copy[N / 2] == 4 && values[0] == 6 && values[N - 1] == 6);

#ifndef _OPENMP
  assert(acc_copyin(copy, 8 * N) == copy && acc_deviceptr(copy) == copy && acc_is_present(copy, 8));
  acc_delete(copy, 8 * N);
#endif
  free(values), free(copy), free(remote);
  return puts("ok") < 0;
}
