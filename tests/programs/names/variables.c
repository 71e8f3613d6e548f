/* Each kind of C variable. A comment after an arrow lists the next directive's items. */
#include <openacc.h>
#include <stdlib.h>

typedef struct { int n; double *x, *y; float edge[4]; } grid;
double global[10];
static int counts[3][4];

__attribute__((noipa)) static void upload(double *data, int n)
{
  // => copyin data < q.y
  acc_copyin(data, n * sizeof *data);
}

__attribute__((noipa)) static void step(int n, double *a, double *b, grid *g)
{
  double scale = n / 2.0, vla[n];
  static float kept[6];
  // => copyin a < first; copyin b < global; create kept
#pragma acc enter data copyin(a[0:n], b[1:n - 1]) create(kept)
  // => present a < first; copy g->x < q.x; attach g->x; implicit no_create g < q; implicit copy vla; implicit copy counts
#pragma acc parallel loop present(a[0:n]) /* copy(b) */ \
    copy(g->x[0:n])
  for (int i = 0; i < n; i++) {
    vla[i] = a[i] * scale + counts[1][1];
    g->x[i] = vla[i];
  }
  // => delete a < first; delete b < global; delete kept
#pragma acc exit data delete(a[0:n], b[1:n - 1], kept)
}

/* At -O2 these two directives share one call. */
__attribute__((noipa)) static void exchange(int back, double *a, int n)
{
  if (back) {
    // => copyout a < first
#pragma acc update self(a[0:n])
  } else {
    // => copyin a < first
#pragma acc update device(a[0:n])
  }
}

static inline __attribute__((always_inline)) void inlined(double *part, int n)
{
  // => copy part < global
#pragma acc data copy(part[0:n])
  {}
}

int main(int argc, char **argv)
{
  int n = argc + 7;
  double *volatile first = calloc(n, sizeof(double));
  double *one = calloc(n, 8), *two = calloc(n, 8), *three = calloc(n, 8);
  double *volatile rows[2] = {calloc(n, 8), calloc(n, 8)};
  grid q = {n, calloc(n, 8), calloc(n, 8)};
  // => copyin q
#pragma acc enter data copyin(q)
  step(n, first, global, &q);
  // => copyin first
  acc_copyin(first, 8 * n);
  for (int k = 0; k < 100; k++)
    exchange(k % 3, first, n);
  upload(q.y, n);
  inlined(global + 2, 3);
  // => attach q.y
  acc_attach((void **)&q.y);
  // => copyout q.edge
#pragma acc update self(q.edge[1:2])
  for (int k = 0; k < 2; k++) {
    // => copyin rows[0]; copyin rows[1]
    acc_copyin(rows[k], 8 * n);
  }
  // => copy counts
#pragma acc data copy(counts[1:2][0:4])
  {}
  // => create device
  double *device = (double *)acc_malloc(64);
  // => delete device
  acc_free(device);
  // => copyin one; copyin two; copyin three
#pragma acc enter data copyin(one[0:n], two[0:n], three[0:n])
  return argv == NULL;
}
