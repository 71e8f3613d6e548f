/* One kernel fills the interior of a row, and another its two ghost cells. */
#include <stdio.h>

enum { N = 100 };
static double row[N + 2];

int main(void)
{
#pragma acc enter data copyin(row[1:N])
#pragma acc parallel loop present(row[1:N])
  for (int i = 1; i <= N; i++) row[i] = i;
#pragma acc serial copy(row[0:N + 2])
  row[0] = row[N], row[N + 1] = row[1];
#pragma acc exit data copyout(row[1:N])
  printf("ghost %.0f, expected 100\n", row[0]);
  return row[0] != N;
}
