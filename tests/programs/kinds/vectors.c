// Loops that are compiled into vectors, which touch more than the source names.
#pragma GCC optimize("O3")
#include "common.h"
#include <openacc.h>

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

// The numbers are further in: in a member that is an array, a struct, or one of a union's.
void other_number_of_a_member(void) { // @ other_number_of_a_member
    static struct { float xy[2]; } listed[N];
    static struct { struct { float x, y; } at; } nested[N];
    static struct { int count; float cells[N][2]; } grid;
    static union { float xy[2]; double packed; } either[N];
#pragma acc data copyin(listed, nested, grid, either) copyout(positions)
    {
        for (int i = 0; i < N; i++)
            listed[i].xy[1] = nested[i].at.y = grid.cells[i][1] = either[i].xy[1] = i + 1;
#pragma acc parallel loop
        for (int i = 0; i < N; i++)
            positions[i] = listed[i].xy[0] + nested[i].at.x + grid.cells[i][0] + either[i].xy[0] + 1;
    }
    printf("%g\n", positions[5]);
}

void other_number_of_no_type(void) { // @ other_number_of_no_type
    void *volatile block = calloc(N, 2 * sizeof(float));
    acc_copyin(block, N * 2 * sizeof(float));
    for (int i = 0; i < N; i++)
        ((float *)block)[2 * i + 1] = i + 1;
    const float *there = acc_deviceptr(block);
#pragma acc parallel loop deviceptr(there) copyout(positions)
    for (int i = 0; i < N; i++)
        positions[i] = there[2 * i] + 1;
    acc_delete(block, N * 2 * sizeof(float));
    printf("%g\n", positions[5]);
}

void other_narrow_member(void) { // @ other_narrow_member
    static struct { short row, column; } cells[N];
    static struct { unsigned char red, green, blue, alpha; } pixels[N];
    static struct { _Bool wet, frozen; } masks[N];
#pragma acc data copyin(cells, pixels, masks)
    {
#pragma acc parallel loop
        for (int i = 0; i < N; i++)
            cells[i].column = pixels[i].alpha = masks[i].frozen = i + 1;
        for (int i = 0; i < N; i++)
            positions[i] = cells[i].row + 1;
        for (int i = 0; i < N; i++)
            firsts[i] = pixels[i].red + 1;
        for (int i = 0; i < N; i++)
            gathered[i] = masks[i].wet + 1;
    }
    printf("%g %d %g\n", positions[5], firsts[5], gathered[5]);
}

// Each vector starts at a `mass` and ends in the next `height`, which is sometimes on the next page.
void other_member_across_pages(void) { // @ other_member_across_pages
    static struct { double height; float mass; int kind; } drops[LARGE] __attribute__((aligned(16)));
    static float masses[LARGE];
    for (int count = 1000; count <= LARGE; count *= 100) {
#pragma acc data copyin(drops[0:count])
        {
#pragma acc parallel loop present(drops[0:count])
            for (int i = 0; i < count; i++)
                drops[i].height = i + 1;
            for (int i = 0; i < count; i++)
                masses[i] = drops[i].mass + 1;
        }
        printf("%g\n", masses[5]);
    }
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

void whole_numbers_in_a_member(void) {
    static struct { int step; double levels[N]; } tide;
#pragma acc data copyin(tide) copyout(gathered[0:N])
    {
        for (int i = 0; i < N; i++)
            tide.levels[i] = i + 1;
#ifdef FIXED
#pragma acc update device(tide)
#endif
#pragma acc parallel loop present(tide, gathered[0:N]) // @ whole_numbers_in_a_member stale-device tide
        for (int i = 0; i < N; i++)
            gathered[i] = 3 * tide.levels[i];
    }
    show(gathered, N);
}

// Small integers differ only in their lowest bytes, and these are shuffled.
void small_integers(void) {
    static int ranks[N];
#pragma acc data copyin(ranks) copyout(firsts)
    {
        for (int i = 0; i < N; i++)
            ranks[i] = i + 1;
#ifdef FIXED
#pragma acc update device(ranks)
#endif
#pragma acc parallel loop present(ranks, firsts) // @ small_integers stale-device ranks
        for (int i = 0; i < N; i++)
            firsts[i] = ranks[N - 1 - i];
    }
    printf("%d\n", firsts[5]);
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
