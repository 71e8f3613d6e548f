/* Map kinds that GCC 14 brought: the `present` modifier, and members behind a variable index. */
#include <stdio.h>

struct { int n, m; } pairs[3];

int main(int argc, char **argv) {
    int a[4] = {1, 2, 3, 4}, first = 0, second = 0;
#pragma omp target data map(to: a)
    {
        a[2] = 7;
#pragma omp target update to(present: a)
#pragma omp target map(present, to: a) map(from: first)
        first = a[2];
        a[2] = 8;
#pragma omp target map(always, present, tofrom: a)
        a[2]++;
    }
    pairs[argc].m = 10;
#pragma omp target map(to: pairs[argc].m) map(from: second)
    second = pairs[argc].m;
    printf("%d %d %d\n", first, a[2], second);
}
