/* Takes random OpenMP data steps. Usage: program SEED STEPS.
   After each it writes its name to stderr, among what LIBOMPTARGET_INFO has the runtime write. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 12, DEEPEST = 4 };

typedef struct { int n; double *data; } vector;
#pragma omp declare mapper(whole : vector v) map(v, v.data[0:v.n])

static struct { double *a, b[CELLS]; } arrays;
static struct { double weight, *data; } box;
static struct { double x, y, z; } point;
static vector one, many[2];
static double *global_pointer;
double resident[4];
#pragma omp declare target enter(resident)

static int steps_left, depth;
/* An update of this, which is never mapped, marks a step's end in the trace. */
static char marker[99];

static int draw(int choices) { return (int)(lrand48() % choices); }
static void step(void);

static void done(const char *what) {
#pragma omp target update to(marker) device(0)
    fprintf(stderr, "step %*s%s\n", 2 * depth, "", what);
}

static void inside(const char *what) {
    depth++;
    done(what);
    for (int count = depth < DEEPEST ? draw(5) : 0; count > 0 && steps_left-- > 0; count--)
        step();
    depth--;
}

/* Whether a section is all absent or lies in one mapping, without which mapping it is fatal. */
static int fits(double *first, int count, int device) {
    char *start = omp_get_mapped_ptr(first, device);
    for (int cell = 1; cell < count; cell++) {
        char *next = omp_get_mapped_ptr(first + cell, device);
        if (next != (start ? start + cell * sizeof *first : NULL))
            return 0;
    }
    return 1;
}

#define STEP(allowed, name, ...) \
    case __COUNTER__:            \
        if (allowed) {           \
            __VA_ARGS__;         \
            done(name);          \
        }                        \
        break
#define DIRECTIVE(allowed, ...) STEP(allowed, #__VA_ARGS__, _Pragma(#__VA_ARGS__))
#define KERNEL(allowed, ...) STEP(allowed, #__VA_ARGS__, _Pragma(#__VA_ARGS__){})
#define REGION(allowed, ...) STEP(allowed, "end", _Pragma(#__VA_ARGS__) inside(#__VA_ARGS__))

static void choose(int choice) {
    int i = draw(CELLS), n = 1 + draw(CELLS - i), j = draw(CELLS), m = 1 + draw(CELLS - j);
    int d = draw(4) == 0;
    double *a = arrays.a, *b = arrays.b, *h = a + i;
    int ok = fits(h, n, d), both = ok && fits(b + j, m, d);
    int boxed = omp_target_is_present(&box.weight, d);

    switch (choice) {
        DIRECTIVE(ok, omp target enter data map(to: a[i:n]) device(d));
        DIRECTIVE(both, omp target enter data map(alloc: a[i:n]) map(always, to: b[j:m]) device(d));
        DIRECTIVE(1, omp target exit data map(from: a[i:n]) device(d));
        DIRECTIVE(1, omp target exit data map(release: a[i:n]) map(always, from: b[j:m]) device(d));
        DIRECTIVE(1, omp target exit data map(delete: a[i:n], b[j:m]) device(d));
        DIRECTIVE(1, omp target update to(a[i:n]) from(b[j:m]) device(d));
        REGION(ok, omp target data map(tofrom: a[i:n]) device(d));
        REGION(both, omp target data map(to: a[i:n]) map(alloc: b[j:m]) device(d));
        REGION(ok, omp target data map(ompx_hold, tofrom: a[i:n]) device(d));
        REGION(omp_target_is_present(h, d), omp target data use_device_ptr(h) device(d));
        KERNEL(both, omp target map(tofrom: a[i:n]) map(ompx_hold, alloc: b[j:m]) device(d));
        KERNEL(ok, omp target teams map(always, to: a[i:n], resident) device(d));
        KERNEL(1, omp target map(tofrom: h[0:0]) device(d));

        DIRECTIVE(1, omp target enter data map(to: box) device(d));
        DIRECTIVE(1, omp target enter data map(to: box, box.data[0:CELLS]) device(d));
        DIRECTIVE(1, omp target exit data map(delete: box) device(d));
        DIRECTIVE(1, omp target exit data map(release: box.data[0:CELLS]) device(d));
        REGION(boxed, omp target data map(tofrom: box.data[0:CELLS]) device(d));
        KERNEL(1, omp target map(to: box) map(tofrom: box.data[0:CELLS]) device(d));
        DIRECTIVE(1, omp target enter data map(to: point.x, point.z) device(d));
        DIRECTIVE(1, omp target exit data map(from: point.x, point.z) device(d));
        DIRECTIVE(1, omp target exit data map(delete: point.x, point.z) device(d));
        REGION(1, omp target data map(tofrom: point.x, point.z) device(d));

        DIRECTIVE(1, omp target enter data map(to: global_pointer[0:CELLS]) device(d));
        DIRECTIVE(1, omp target exit data map(from: global_pointer[0:CELLS]) device(d));
        KERNEL(1, omp target map(global_pointer[0:CELLS]) device(d));

        DIRECTIVE(1, omp target enter data map(mapper(whole), to: one) device(d));
        DIRECTIVE(1, omp target exit data map(mapper(whole), from: one) device(d));
        KERNEL(1, omp target map(mapper(whole), tofrom: one, many[0:2]) device(d));
        DIRECTIVE(1, omp target enter data map(mapper(whole), to: many[0:2]) device(d));
        DIRECTIVE(1, omp target exit data map(mapper(whole), release: many[0:2]) device(d));
        DIRECTIVE(1, omp target exit data map(mapper(whole), delete: one, many[0:2]) device(d));
    }
}

static void step(void) { choose(draw(__COUNTER__)); }

static double *cells(void) { return calloc(CELLS, sizeof(double)); }

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    srand48(atol(argv[1]));
    steps_left = atoi(argv[2]);
    arrays.a = cells(), box.data = cells(), global_pointer = cells();
    one = (vector){CELLS, cells()};
    many[0] = (vector){CELLS, cells()}, many[1] = (vector){CELLS, cells()};
    /* Both devices are in use from the start. */
#pragma omp target update to(resident) device(1)
    while (steps_left-- > 0)
        step();
    return 0;
}
