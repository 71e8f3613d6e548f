#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 200, LARGE = 100000 };

static inline double *ramp(int count) {
    double *values = (double *)malloc(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = i;
    return values;
}

static inline void show(const double *values, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    printf("%.17g\n", sum);
}
