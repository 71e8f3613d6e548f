/* One host array is mapped on two devices. */
#include <stdio.h>

enum { N = 100 };
static double field[N];

static void fill(double value) {
    for (int i = 0; i < N; i++) field[i] = value;
}

static void report_from_first(void) {
    double sum = 0;
#pragma omp target device(0) map(tofrom : sum)
    for (int i = 0; i < N; i++) sum += field[i];
    printf("%g\n", sum);
}

/* Correct. The second device's result leaves half of each number as it was. */
void result_of_the_other(void) {
#pragma omp target data map(to : field) device(0)
    {
#pragma omp target device(0)
        for (int i = 0; i < N; i++) field[i] = 0.1;
#pragma omp target map(tofrom : field) device(1)
        for (int i = 0; i < N; i++) field[i] = 2;
#pragma omp target update to(field) device(0)
        report_from_first();
    }
}

/* The last values are never uploaded, which a buffer for staging need not be. */
void written_after_staging(void) {
    for (int device = 0; device < 2; device++) {
        fill(device + 1);
#pragma omp target enter data map(to : field) device(device)
    }
    fill(3);
    report_from_first();
}

/* The first device is given the old values, as each of two independent copies would be. */
void uploaded_without_the_others_result(void) {
#pragma omp target enter data map(to : field) device(1)
#pragma omp target device(1)
    for (int i = 0; i < N; i++) field[i] = 0.1;
    report_from_first();
}

/* Correct. The second device's result is what the host had already. */
void same_result_of_the_other(void) {
#pragma omp target data map(to : field) device(0)
    {
#pragma omp target device(0)
        for (int i = 0; i < N; i++) field[i] = 0.1;
#pragma omp target map(tofrom : field) device(1)
        for (int i = 0; i < N; i++) field[i] = 0;
        printf("%g\n", field[1]);
    }
}
