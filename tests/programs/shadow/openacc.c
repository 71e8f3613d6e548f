/* OpenACC's directives and routines, on sections of two arrays and on a struct that points into one. */
#include "driver.h"
#include <openacc.h>
#include <stdlib.h>

enum { CELLS = 12, DEVICES = 2 };

static double *a, b[CELLS];
static struct { double weight, *data; long count; } box;
static struct { double x, y, z; } point;
/* The device memory that acc_map_data has tied to each cell of `a`. */
static void *tied[DEVICES][CELLS];
static int device;

void prepare(void) {
    a = calloc(CELLS, sizeof *a);
    box.data = calloc(CELLS, sizeof *a);
}

void probe(void) {
    for (int cell = 0; cell < CELLS; cell++) {
        ask(a + cell, sizeof *a);
        ask(a + cell, 2 * sizeof *a);
        ask(b + cell, sizeof *b);
    }
    ask(&box, sizeof box);
    ask(box.data, CELLS * sizeof *a);
    ask(&point.x, sizeof point.x);
    ask(&point.z, sizeof point.z);
    ask_attached((void **)&box.data);
}

static int absent(double *first, int count) {
    while (count-- > 0)
        if (acc_is_present(first + count, sizeof *first))
            return 0;
    return 1;
}

static void choose(int choice) {
    int i = draw(CELLS), n = 1 + draw(CELLS - i), j = draw(CELLS), m = 1 + draw(CELLS - j);
    int q = 1 + draw(3), yes = draw(2);
    double *h = a + i;
    size_t bytes = n * sizeof *a;
    int here = acc_is_present(h, bytes), gone = absent(h, n), fits = here || gone;
    int both = fits && (acc_is_present(b + j, m * sizeof *b) || absent(b + j, m));
    int boxed = acc_is_present(&box, sizeof box), attached = is_attached((void **)&box.data);
    int pointee = acc_is_present(box.data, CELLS * sizeof *a);

    switch (choice) {
        DIRECTIVE(fits, acc enter data copyin(a[i:n]));
        DIRECTIVE(both, acc enter data create(a[i:n]) copyin(b[j:m]));
        DIRECTIVE(both, acc enter data copyin(b[j:m], a[i:n]) async(q));
        DIRECTIVE(fits, acc enter data copyin(a[i:n]) if(yes));
        DIRECTIVE(fits, acc exit data copyout(a[i:n]));
        DIRECTIVE(fits, acc exit data delete(a[i:n]) if(yes));
        DIRECTIVE(both, acc exit data delete(a[i:n]) copyout(b[j:m]));
        DIRECTIVE(both, acc exit data copyout(a[i:n], b[j:m]) finalize);
        DIRECTIVE(both, acc exit data delete(a[i:n], b[j:m]) finalize async(q));
        DIRECTIVE(fits, acc exit data copyout(a[i:n]) async(q) wait(1, 2));
        DIRECTIVE(here, acc update device(a[i:n]));
        DIRECTIVE(here, acc update self(a[i:n]) async(q));
        DIRECTIVE(both, acc update self(a[i:n]) device(b[j:m]) if_present);
        DIRECTIVE(1, acc wait(q));
        DIRECTIVE(1, acc wait);

        REGION(fits, acc data copy(a[i:n]));
        REGION(both, acc data copyin(a[i:n]) copyout(b[j:m]));
        REGION(both, acc data create(b[j:m], a[i:n]) if(yes));
        REGION(here, acc data present(a[i:n]));
        REGION(both, acc data no_create(a[i:n]) copy(b[j:m]));
        REGION(1, acc data copy(a[i:0]));
        REGION(1, acc host_data use_device(a) if_present);
        KERNEL(both, acc parallel copy(a[i:n]) create(b[j:m]));
        KERNEL(both, acc serial copyin(a[i:n]) copyout(b[j:m]) async(q));
        KERNEL(here, acc kernels present(a[i:n]) wait(q));
        KERNEL(fits, acc parallel no_create(a[i:n]));
        KERNEL(fits, acc parallel copy(a[i:n]) if(yes));

        CALL(fits, acc_copyin(h, bytes));
        CALL(fits, acc_create(h, bytes));
        CALL(fits, acc_pcopyin(h, bytes));
        CALL(fits, acc_copyin_async(h, bytes, q));
        CALL(fits, acc_create_async(h, bytes, q));
        CALL(fits, acc_copyout(h, bytes));
        CALL(fits, acc_delete(h, bytes));
        CALL(fits, acc_copyout_async(h, bytes, q));
        CALL(fits, acc_delete_async(h, bytes, q));
        CALL(fits, acc_copyout_finalize(h, bytes));
        CALL(fits, acc_delete_finalize(h, bytes));
        CALL(fits, acc_delete_finalize_async(h, bytes, q));
        CALL(here, acc_update_device(h, bytes));
        CALL(here, acc_update_self_async(h, bytes, q));
        CALL(gone, acc_map_data(h, tied[device][i] = acc_malloc(bytes), bytes));
        CALL(tied[device][i] && !depth,
             acc_wait_all(), acc_unmap_data(h), acc_free(tied[device][i]), tied[device][i] = NULL);
        /* libgomp forgets a thread's open regions when it changes device. */
        CALL(!depth, acc_wait_all(), acc_set_device_num(device = yes, acc_device_nvidia));

        DIRECTIVE(1, acc enter data copyin(box));
        DIRECTIVE(!depth, acc exit data delete(box) finalize);
        DIRECTIVE(boxed, acc enter data copyin(box.data[0:CELLS]));
        DIRECTIVE(attached && !depth, acc exit data copyout(box.data[0:CELLS]));
        DIRECTIVE(boxed && pointee, acc enter data attach(box.data));
        DIRECTIVE(attached && !depth, acc exit data detach(box.data));
        DIRECTIVE(attached && !depth, acc exit data detach(box.data) finalize);
        CALL(boxed && pointee, acc_attach((void **)&box.data));
        CALL(attached && !depth, acc_detach((void **)&box.data));
        CALL(attached && !depth, acc_detach_finalize((void **)&box.data));
        REGION(1, acc data copyin(box));
        REGION(boxed, acc data copy(box.data[0:CELLS]));
        KERNEL(boxed, acc parallel copy(box.data[0:CELLS]));

        /* Entered again, libgomp gives the counts of all the members to whichever it finds first. */
        DIRECTIVE(absent(&point.x, 1), acc enter data copyin(point.x, point.z));
        DIRECTIVE(1, acc exit data copyout(point.x, point.z));
        REGION(1, acc data copy(point.x, point.z));
    }
}

void step(void) { choose(draw(__COUNTER__)); }
