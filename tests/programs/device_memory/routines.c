/* Correct uses of OpenMP's device memory routines, each of which leaves 0 in every element on the device.
   With -DUNHOOKED=LIBRARY they are called past accscope, as a routine that it has not heard of is. */
#include <assert.h>
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

#ifdef UNHOOKED
#define CALL(name) ((__typeof__(&name))dlsym(dlopen(UNHOOKED, RTLD_LAZY | RTLD_NOLOAD), #name))
#else
#define CALL(name) name
#endif

enum { ROWS = 10, COLUMNS = 100, N = ROWS * COLUMNS, BYTES = N * sizeof(double) };
static const size_t shape[] = {ROWS, COLUMNS}, origin[] = {0, 0};
static double zeros[N];

static void with_block(void (*clear)(double *block, int host), double *block) {
    double sum = 0;
    clear(block, omp_get_initial_device());
#pragma omp taskwait
#pragma omp target is_device_ptr(block) map(tofrom: sum)
    for (int i = 0; i < N; i++)
        sum += block[i] + 1;
    printf("%g\n", sum);
}

/* Once in a block of its own, and once in the copy of a variable. */
static void with_blocks(void (*clear)(double *block, int host)) {
    static double variable[N];
    double *block = omp_target_alloc(BYTES, 0), *copy = variable;
    with_block(clear, block);
    omp_target_free(block, 0);
#pragma omp target data map(from: variable)
#pragma omp target data use_device_ptr(copy)
    with_block(clear, copy);
    printf("%g\n", variable[N / 2]);
}

#define SCENE(name) \
    static void name##_clear(double *, int); \
    void name(void) { with_blocks(name##_clear); } \
    static void name##_clear(double *block, int host)

SCENE(copy) { assert(CALL(omp_target_memcpy)(block, zeros, BYTES, 0, 0, 0, host) == 0); }

SCENE(copy_rectangle) {
    assert(CALL(omp_target_memcpy_rect)(block, zeros, 8, 2, shape, origin, origin, shape, shape, 0, host) == 0);
}

SCENE(copy_within) {
    void *other = omp_target_alloc(BYTES, 0);
    assert(omp_target_memcpy(other, zeros, BYTES, 0, 0, 0, host) == 0);
    assert(CALL(omp_target_memcpy)(block, other, BYTES, 0, 0, 0, 0) == 0);
    omp_target_free(other, 0);
}

#if defined __clang__ || __GNUC__ >= 13
SCENE(copy_later) { assert(CALL(omp_target_memcpy_async)(block, zeros, BYTES, 0, 0, 0, host, 0, NULL) == 0); }

SCENE(copy_rectangle_later) {
    assert(CALL(omp_target_memcpy_rect_async)(block, zeros, 8, 2, shape, origin, origin, shape, shape, 0, host, 0, NULL) == 0);
}
#endif

#if defined __clang__ || __GNUC__ >= 16
SCENE(fill) { CALL(omp_target_memset)(block, 0, BYTES, 0); }

SCENE(fill_later) { CALL(omp_target_memset_async)(block, 0, BYTES, 0, 0, NULL); }

void fill_mapped(void) {
    static double variable[N];
#pragma omp target data map(from: variable)
    {
        CALL(omp_target_memset)(CALL(omp_get_mapped_ptr)(variable, 0), 0, BYTES, 0);
#pragma omp target
        for (int i = 0; i < N; i++)
            variable[i] += 2;
    }
    printf("%g\n", variable[7]);
}
#endif

#ifdef __clang__
void *llvm_omp_target_alloc_shared(size_t, int);

void both_sides(void) {
    double *block = llvm_omp_target_alloc_shared(BYTES, 0);
    *block = 1;
#pragma omp target is_device_ptr(block)
    *block += 1;
    printf("%g\n", *block);
}
#endif
