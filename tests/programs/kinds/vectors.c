// Loops that are compiled into vectors, which touch more than the source names.
#pragma GCC optimize("O3")
#include "common.h"

double pairs[LARGE][2], gathered[LARGE];
int triples[N][3], firsts[N];
struct { float position, weight; } points[N];
float positions[N];

void other_member_on_the_host(void) { // @ other_member_on_the_host
#pragma acc data copy(pairs, triples)
    {
#pragma acc parallel loop
        for (int i = 0; i < LARGE; i++)
            pairs[i][1] = triples[i % N][1] = i + 1;
        for (int i = 0; i < N; i++)
            firsts[i] = 3 * triples[i][0] + triples[i][2];
        for (int i = 0; i < LARGE; i++)
            gathered[i] = 3 * pairs[i][0];
    }
    show(gathered, LARGE);
}

void other_member_in_a_kernel(void) { // @ other_member_in_a_kernel
#pragma acc data copyin(points) copyout(positions)
    {
        for (int i = 0; i < N; i++)
            points[i].weight = i + 1;
#pragma acc parallel loop
        for (int i = 0; i < N; i++)
            positions[i] = points[i].position + 1;
    }
    printf("%g\n", positions[5]);
}

void member_for_each_queue(void) { // @ member_for_each_queue
#pragma acc data copy(points) copyout(positions)
    {
#pragma acc parallel loop async(1)
        for (int i = 0; i < N; i++)
            positions[i] = points[i].position + 1;
#pragma acc parallel loop async(2)
        for (int i = 0; i < N; i++)
            points[i].weight = i + 1;
#pragma acc wait
    }
    printf("%g\n", positions[5] + points[5].weight);
}

void zeros_over_zeros(void) { // @ zeros_over_zeros
    enum { COUNT = 3000 };
    double *work = calloc(COUNT, sizeof *work), *source = ramp(COUNT);
    volatile double zero = 0;
    double factor = zero;
#pragma acc data create(work[0:COUNT])
    {
#pragma acc parallel loop
        for (int i = 0; i < COUNT; i++)
            work[i] = 2;
        for (int i = 0; i < COUNT; i++)
            work[i] = factor * source[i];
        show(work, COUNT);
    }
}

// Round numbers differ only in their upper halves, and small integers in their lower ones.
void whole_numbers(void) {
    long counts[N] = {0}, total = 0;
#pragma acc data copy(counts)
    {
#pragma acc parallel loop // @ whole_numbers stale-host counts
        for (int i = 0; i < N; i++)
            counts[i] = i + 1;
#ifdef FIXED
#pragma acc update self(counts)
#endif
        for (int i = 0; i < N; i++)
            total += counts[i];
    }
    printf("%ld\n", total);
}

void text_beside_results(void) { // @ text_beside_results
    static struct { char title[8]; double results[N]; } run = {"tides"};
    const char *volatile title = run.title;
    double *results = run.results;
#pragma acc data copy(results[0:N])
    {
#pragma acc parallel loop
        for (int i = 0; i < N; i++)
            results[i] = i + 1;
        printf("%s has %zu letters, %d\n", title, strlen(title), strcmp(title, "tide") > 0);
    }
    show(results, N);
}
