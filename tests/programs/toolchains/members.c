/* Members from the middle of a struct, mapped by one directive with other variables. */
#include <stdio.h>

struct { double unmapped[5]; int n, m; } pair = {{0}, 4, 6};

int main(void) {
    int sum, a[3] = {1, 2, 3};
#ifdef _OPENMP
#pragma omp target map(to: a) map(to: pair.n, pair.m) map(from: sum)
#else
#pragma acc serial copyout(sum) copyin(pair.n, pair.m) copyin(a)
#endif
    sum = pair.n + pair.m + a[1];
    printf("%d\n", sum);
}
