/* OpenMP's target directives, on sections of two arrays and on members, with two devices. */
#include "driver.h"
#include <omp.h>
#include <stdlib.h>

enum { CELLS = 12, DEVICES = 2 };

static double *a, b[CELLS];
static struct { double weight, *data; long count; } box;
static struct { double x, y, z; } point;
/* The device memory that omp_target_associate_ptr has tied to each cell of `a`. */
static void *tied[DEVICES][CELLS];

void prepare(void) {
    a = calloc(CELLS, sizeof *a);
    box.data = calloc(CELLS, sizeof *a);
}

/* GCC 12 has no omp_get_mapped_ptr. Its OpenACC routines read the same table. */
void *acc_deviceptr(void *);
void acc_set_device_num(int, int);
int acc_is_present(void *, size_t);
enum { NVIDIA = 5 };

void probe(void) {
    for (int device = 0; device < DEVICES; device++) {
        acc_set_device_num(device, NVIDIA);
        double *others[] = {&box.weight, box.data, &point.x, &point.z};
        for (int cell = 0; cell < 2 * CELLS + 4; cell++) {
            double *host = cell < CELLS ? a + cell : cell < 2 * CELLS ? b + cell - CELLS : others[cell - 2 * CELLS];
            answer(device, host, sizeof *host, omp_target_is_present(host, device), acc_deviceptr(host));
        }
    }
}

static int absent(double *first, int count) {
    while (count-- > 0)
        if (acc_is_present(first + count, sizeof *first))
            return 0;
    return 1;
}

static void choose(int choice) {
    int i = draw(CELLS), n = 1 + draw(CELLS - i), j = draw(CELLS), m = 1 + draw(CELLS - j);
    int d = draw(4) == 0, yes = draw(2);
    double *h = a + i;
    size_t bytes = n * sizeof *a;
    acc_set_device_num(d, NVIDIA);
    int gone = absent(h, n), fits = gone || acc_is_present(h, bytes);
    int both = fits && (acc_is_present(b + j, m * sizeof *b) || absent(b + j, m));
    int boxed = acc_is_present(&box, sizeof box);

    switch (choice) {
        DIRECTIVE(fits, omp target enter data map(to: a[i:n]) device(d));
        DIRECTIVE(both, omp target enter data map(alloc: a[i:n]) map(always, to: b[j:m]) device(d));
        DIRECTIVE(fits, omp target enter data map(to: a[i:n]) device(d) if(yes));
        DIRECTIVE(fits && !depth, omp target exit data map(from: a[i:n]) device(d));
        DIRECTIVE(both && !depth, omp target exit data map(release: a[i:n]) map(always, from: b[j:m]) device(d));
        DIRECTIVE(both && !depth, omp target exit data map(delete: a[i:n], b[j:m]) device(d));
        DIRECTIVE(both, omp target update to(a[i:n]) from(b[j:m]) device(d));
        REGION(fits, omp target data map(tofrom: a[i:n]) device(d));
        REGION(both, omp target data map(to: a[i:n]) map(from: b[j:m]) device(d));
        REGION(both, omp target data map(always, tofrom: a[i:n]) map(alloc: b[j:m]) device(d) if(yes));
        REGION(1, omp target data map(tofrom: a[i:0]) device(d));
        KERNEL(both, omp target map(tofrom: a[i:n]) map(alloc: b[j:m]) device(d));
        KERNEL(fits, omp target teams map(always, to: a[i:n]) device(d));
        KERNEL(1, omp target map(tofrom: a[i:0]) device(d));
        CALL(fits, omp_set_default_device(d); _Pragma("omp target enter data map(to: a[i:n])"));
        CALL(gone, omp_target_associate_ptr(h, tied[d][i] = omp_target_alloc(bytes, d), bytes, 0, d));
        CALL(tied[d][i] && !depth,
             omp_target_disassociate_ptr(h, d), omp_target_free(tied[d][i], d), tied[d][i] = NULL);

        DIRECTIVE(1, omp target enter data map(to: box) device(d));
        DIRECTIVE(1, omp target enter data map(to: box, box.data[0:CELLS]) device(d));
        DIRECTIVE(!depth, omp target exit data map(delete: box) device(d));
        REGION(boxed, omp target data map(tofrom: box.data[0:CELLS]) device(d));
        KERNEL(1, omp target map(to: box) map(tofrom: box.data[0:CELLS]) device(d));
        DIRECTIVE(1, omp target enter data map(to: point.x, point.z) device(d));
        DIRECTIVE(!depth, omp target exit data map(from: point.x, point.z) device(d));
        REGION(1, omp target data map(tofrom: point.x, point.z) device(d));
    }
}

void step(void) { choose(draw(__COUNTER__)); }
