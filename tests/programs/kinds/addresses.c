/* Pointers, bounds and lifetimes. */
#include "common.h"
#include <openacc.h>
#include <sys/mman.h>

struct vector { int length; double *values; };

static void increment(double *values, int count) {
#pragma acc parallel loop copy(values[0:count])
    for (int i = 0; i < count; i++)
        values[i] += 1;
}

void freed_buffer(void) {
    for (int pass = 0; pass < 2; pass++) {
        double *buffer = ramp(N);
#pragma acc enter data copyin(buffer[0:N])
        increment(buffer, N);
#pragma acc update self(buffer[0:N])
        show(buffer, N);
#ifdef FIXED
#pragma acc exit data delete(buffer[0:N])
#endif
        free(buffer); // @ freed_buffer host-freed-while-mapped buffer
    }
}

void grown_list(void) {
    double *list = ramp(N), *neighbour = ramp(N);
#pragma acc enter data copyin(list[0:N]) // @ grown_list not-present|host-freed-while-mapped list
#ifdef FIXED
#pragma acc exit data copyout(list[0:N])
#endif
    list = realloc(list, LARGE * sizeof *list);
#ifdef FIXED
#pragma acc enter data copyin(list[0:N])
#endif
#pragma acc parallel loop present(list[0:N])
    for (int i = 0; i < N; i++)
        list[i] += 1;
#pragma acc exit data copyout(list[0:N])
    show(list, N);
    show(neighbour, N);
}

void unmapped_file(void) {
    for (int pass = 1; pass < 3; pass++) {
        double *chunk = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        chunk[0] = 10 * pass;
#pragma acc enter data copyin(chunk[0:N])
        increment(chunk, N);
#pragma acc update self(chunk[0:N])
        show(chunk, N);
#ifdef FIXED
#pragma acc exit data delete(chunk[0:N])
#endif
        munmap(chunk, 1 << 16); // @ unmapped_file host-freed-while-mapped chunk
    }
}

__attribute__((noinline)) static double weigh(double scale) {
    double weights[8], sum = 0;
    for (int i = 0; i < 8; i++)
        weights[i] = scale * i;
#pragma acc enter data copyin(weights) // @ returned_frame host-freed-while-mapped weights
#pragma acc parallel loop present(weights) reduction(+: sum)
    for (int i = 0; i < 8; i++)
        sum += weights[i];
#ifdef FIXED
#pragma acc exit data delete(weights)
#endif
    return sum;
}

void returned_frame(void) {
    printf("%g\n", weigh(1));
    printf("%g\n", weigh(2));
}

void shallow_copy(void) {
    struct vector v = {N, ramp(N)};
#ifdef FIXED
#pragma acc data copyin(v)
#pragma acc parallel loop copy(v.values[0:N])
#else
#pragma acc parallel loop copy(v) // @ shallow_copy unattached-pointer v.values|v
#endif
    for (int i = 0; i < N; i++)
        v.values[i] += v.length;
    show(v.values, N);
}

void parent_updated(void) {
    static struct vector v;
    v = (struct vector){N, ramp(N)};
#pragma acc enter data copyin(v)
#pragma acc enter data copyin(v.values[0:N])
    v.length = N / 2;
#ifdef FIXED
#pragma acc update device(v.length)
#else
#pragma acc update device(v)
#endif
#pragma acc serial present(v) // @ parent_updated unattached-pointer v.values|v
    for (int i = 0; i < v.length; i++)
        v.values[i] = 0;
#pragma acc exit data copyout(v.values[0:N])
#pragma acc exit data delete(v)
    show(v.values, N);
}

void rows_of_matrix(void) {
    double *rows[2] = {ramp(N), ramp(N)};
#pragma acc enter data copyin(rows)
    for (int row = 0; row < 2; row++) {
        acc_copyin(rows[row], N * sizeof(double));
#ifdef FIXED
        acc_attach((void **)&rows[row]);
#endif
    }
#pragma acc parallel loop present(rows) // @ rows_of_matrix unattached-pointer rows
    for (int i = 0; i < N; i++)
        rows[1][i] += rows[0][i];
    acc_update_self(rows[1], N * sizeof(double));
    show(rows[1], N);
}

void off_by_one(void) {
    double *edges = ramp(N + 1), widths[N];
#ifdef FIXED
#pragma acc parallel loop copyin(edges[0:N + 1]) copyout(widths)
#else
#pragma acc parallel loop copyin(edges[0:N]) copyout(widths) // @ off_by_one out-of-bounds edges
#endif
    for (int i = 0; i < N; i++)
        widths[i] = edges[i + 1] - edges[i];
    show(widths, N);
}

void before_the_start(void) {
    double *u = ramp(N), slope[N] = {0};
#ifdef FIXED
#pragma acc parallel loop copyin(u[0:N]) copy(slope)
#else
#pragma acc parallel loop copyin(u[1:N - 1]) copy(slope) // @ before_the_start out-of-bounds u
#endif
    for (int i = 1; i < N; i++)
        slope[i] = u[i] - u[i - 1];
    show(slope, N);
}

void end_for_length(void) {
    double *u = ramp(N);
#ifdef FIXED
#pragma acc parallel loop copy(u[50:N - 50])
#else
#pragma acc parallel loop copy(u[50:N]) // @ end_for_length out-of-bounds u
#endif
    for (int i = 50; i < N; i++)
        u[i] = 1;
    show(u, N);
}

void not_a_device_pointer(void) {
    double *input = ramp(N), sum = 0;
#ifdef FIXED
#pragma acc parallel loop copyin(input[0:N]) reduction(+: sum)
#else
#pragma acc parallel loop deviceptr(input) reduction(+: sum) // @ not_a_device_pointer wrong-address-space input
#endif
    for (int i = 0; i < N; i++)
        sum += input[i];
    printf("%g\n", sum);
}

void pointer_to_stack(void) {
    double local[N] = {1}, *view = local, sum = 0;
#ifdef FIXED
#pragma acc parallel loop copyin(view[0:N]) reduction(+: sum)
#else
#pragma acc parallel loop reduction(+: sum) // @ pointer_to_stack wrong-address-space view|local
#endif
    for (int i = 0; i < N; i++)
        sum += view[i];
    printf("%g\n", sum);
}

void host_reads_device(void) {
    double *field = ramp(N), first;
#pragma acc data copyin(field[0:N])
    {
        double *address = acc_deviceptr(field);
#ifdef FIXED
        acc_memcpy_from_device(&first, address + 1, sizeof first);
#else
        first = address[1]; // @ host_reads_device wrong-address-space field
#endif
    }
    printf("%g\n", first);
}

static double evaluate(double *coefficients) {
    double sum = 0;
#ifdef FIXED
#pragma acc parallel loop copyin(coefficients[0:4]) reduction(+: sum)
#else
#pragma acc parallel loop copy(coefficients[0:4]) reduction(+: sum) // @ constant_array read-only-destination coefficients|taps
#endif
    for (int i = 0; i < 4; i++)
        sum += coefficients[i];
    return sum;
}

void constant_array(void) {
    static const double taps[4] = {1, 2, 3, 4};
    printf("%g\n", evaluate((double *)taps));
}

void string_literal(void) {
    char *text = "mapping";
    int vowels = 0;
#pragma acc enter data copyin(text[0:7])
#pragma acc parallel loop present(text[0:7]) reduction(+: vowels)
    for (int i = 0; i < 7; i++)
        vowels += text[i] == 'a' || text[i] == 'i';
#ifdef FIXED
#pragma acc exit data delete(text[0:7])
#else
#pragma acc exit data copyout(text[0:7]) // @ string_literal read-only-destination text
#endif
    printf("%d\n", vowels);
}

void member_section_updated(void) {
    struct { long count; double *cells; } grid = {N, ramp(N)};
    double *cells = grid.cells;
#pragma acc enter data copyin(grid)
#pragma acc enter data copyin(grid.cells[0:N])
    cells[20] = -1;
#ifdef FIXED
#pragma acc update device(cells[20:1])
#else
#pragma acc update device(grid.cells[20:1]) // @ member_section_updated unattached-pointer grid.cells
#endif
#pragma acc parallel loop present(grid)
    for (int i = 0; i < N; i++)
        grid.cells[i] += 1;
#pragma acc exit data copyout(grid.cells[0:N])
#pragma acc exit data delete(grid)
    show(cells, N);
}

void member_never_entered(void) {
    struct vector flow = {N, ramp(N)};
#pragma acc enter data copyin(flow)
#ifdef FIXED
#pragma acc enter data copyin(flow.values[0:N])
#endif
#pragma acc exit data delete(flow.values[0:N]) // @ member_never_entered runtime-error flow.values
#pragma acc exit data delete(flow)
    show(flow.values, N);
}

void members_swapped(void) {
    struct { double *old, *next; } state = {ramp(N), ramp(N)};
#pragma acc enter data copyin(state)
#pragma acc enter data copyin(state.old[0:N], state.next[0:N])
    for (int step = 0; step < 3; step++) {
#pragma acc parallel loop present(state)
        for (int i = 0; i < N; i++)
            state.next[i] = state.old[i] + 1;
#ifdef FIXED
#pragma acc exit data detach(state.old, state.next)
#endif
        double *spare = state.old;
        state.old = state.next, state.next = spare; // @ members_swapped unattached-pointer state.old|state.next
#ifdef FIXED
#pragma acc enter data attach(state.old, state.next)
#endif
    }
    double *result = state.old;
#pragma acc update self(result[0:N])
    show(result, N);
}

void struct_updated_whole(void) {
    struct vector flow = {N, ramp(N)};
#pragma acc enter data copyin(flow)
#pragma acc enter data copyin(flow.values[0:N])
#ifndef FIXED
#pragma acc update device(flow) // @ struct_updated_whole unattached-pointer flow.values
#endif
#pragma acc serial present(flow)
    flow.values[3] = -1;
#pragma acc exit data copyout(flow.values[0:N])
#pragma acc exit data delete(flow)
    show(flow.values, N);
}

void struct_copied_back_whole(void) {
    struct vector flow = {N, ramp(N)};
#pragma acc enter data copyin(flow)
#pragma acc enter data copyin(flow.values[0:N])
#ifndef FIXED
#pragma acc update self(flow) // @ struct_copied_back_whole wrong-address-space flow.values
#endif
    show(flow.values, N);
}
