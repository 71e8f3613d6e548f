/* Prints what a program can see of async queues. The argument picks the scene. */
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64 };
static double u[N], v[N];

static void unwaited(void) {
#pragma acc data copyin(u)
    {
#pragma acc serial present(u)
        u[0] = 7;
#pragma acc update self(u) async(1)
        printf("%g ", u[0]);
#pragma acc wait(2)
        printf("%g ", u[0]);
#pragma acc wait(1)
        printf("%g\n", u[0]);
    }
}

static void late_source(void) {
#pragma acc data copy(u)
    {
        u[0] = 1;
#pragma acc update device(u) async(1)
        u[0] = 2;
#pragma acc wait
        u[0] = 3;
    }
    printf("%g\n", u[0]);
}

static void polled(void) {
#pragma acc serial copy(u) async(1)
    u[0] = 5;
    while (!acc_async_test(1)) {}
    printf("%g ", u[0]);
#pragma acc serial copy(v) async
    v[0] = 6;
    while (!acc_async_test_all()) {}
    printf("%g\n", v[0]);
}

static void add(double *field, int count, double amount) {
#pragma acc parallel loop present(field[0:count]) async(1)
    for (int i = 0; i < count; i++)
        field[i] += amount;
}

static void scalars(void) {
#pragma acc data copy(u)
    {
        for (int step = 1; step <= 4; step++) {
            double dt = step;
            float scale = 10;
#pragma acc parallel loop firstprivate(dt) async(1)
            for (int i = 0; i < N; i++)
                u[i] = u[i] * scale + dt;
        }
        add(u, N, 0.25);
        add(u, N, 0.5);
#pragma acc wait(1)
    }
    printf("%g\n", u[N - 1]);
}

static void chained(void) {
#pragma acc enter data create(u, v) async(1)
#pragma acc serial present(u) async(1)
    u[0] = 1;
#pragma acc serial present(u) async(2) wait(1)
    u[0] = 10 * u[0] + 2;
#pragma acc wait(2) async(3)
#pragma acc serial present(u) async(3)
    u[0] = 10 * u[0] + 3;
    acc_wait_all_async(4);
#pragma acc serial present(u) async(4)
    u[0] = 10 * u[0] + 4;
#pragma acc update self(u[0:1]) wait(4)
#pragma acc exit data delete(u, v)
    printf("%g\n", u[0]);
}

/* GCC copies a scalar that is declared within a data region both ways, even to an async kernel. */
static void inner_counter(void) {
#pragma acc data copy(u)
    {
        for (int step = 0; step < 5; step++) {
#pragma acc parallel loop present(u) async(1)
            for (int i = 0; i < N; i++)
                u[i] += step;
        }
#pragma acc wait
    }
    printf("%g\n", u[0]);
}

static void long_queue(void) {
    int step;
#pragma acc data copy(u)
    {
        for (step = 0; step < 6000; step++) {
#pragma acc serial present(u) async(1)
            u[0] += step;
        }
#pragma acc wait
    }
    printf("%.0f\n", u[0]);
}

static void abandoned(void) {
    double *scratch = calloc(N, sizeof *scratch);
#pragma acc serial create(scratch[0:N]) async(1)
    scratch[0] = 1;
    puts("bye");
}

#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0

int main(int argc, char **argv) {
    SCENE(unwaited); SCENE(late_source); SCENE(polled); SCENE(scalars); SCENE(chained);
    SCENE(inner_counter); SCENE(long_queue); SCENE(abandoned);
    return 2;
}
