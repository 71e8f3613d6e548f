/* Variables of one byte that touch others, mapped with them and without them. */
#include <stdio.h>

int main(void) {
    struct { char padding[7], below; double value; char above, next; } memory = {.value = 2.5, .next = 9};
    char *below = &memory.below, *above = &memory.above, *next = &memory.next;
    double *value = &memory.value;
#pragma omp target map(tofrom: value[0:1], below[0:1], above[0:1], next[0:1])
    *below = *value > 2, *above = *next + 1;
#pragma omp target data map(tofrom: value[0:1])
    {
#pragma omp target map(tofrom: below[0:1])
        *below += 1;
#pragma omp target map(tofrom: above[0:1])
        *above += 1;
    }
    printf("%d %g %d %d\n", *below, *value, *above, *next);
}
