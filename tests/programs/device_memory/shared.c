/* Correct where memory is shared: no clause maps the array, and none brings the results back. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "requirement.h"

int scale = 1;
#pragma omp declare target to(scale)

int main(void) {
    double *values = malloc(100 * sizeof *values), sum = 0;
    int on_host = 1;
    scale = 2;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 100; i++)
        values[i] = scale * i;
#pragma omp target data map(to: values[0:100])
#pragma omp target map(to: on_host)
    values[0] = 1, on_host = omp_is_initial_device();
    for (int i = 0; i < 100; i++)
        sum += values[i];
    printf("%g %d\n", sum, on_host);
}
