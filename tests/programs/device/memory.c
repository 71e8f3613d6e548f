/* Prints what a program can see of the device's memory. The argument picks the scene. */
#include <math.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64 };

static void separate(void) {
    double u[N] = {1};
#pragma acc data copyin(u)
    {
#pragma acc serial present(u)
        u[0] = 2;
        printf("%g ", u[0]);
#pragma acc update self(u)
        printf("%g %d\n", u[0], acc_deviceptr(u) != u);
    }
}

static void poison(void) {
    double doubles[N] = {0};
    float floats[N] = {0};
    int ints[N] = {0}, poisoned = 0;
    /* The second round may be given the memory that the first one cleared. */
    for (int round = 0; round < 2; round++) {
#pragma acc data copyout(doubles, floats, ints)
        {}
        for (int i = 0; i < N; i++)
            poisoned += isnan(doubles[i]) && isnan(floats[i]) && ints[i] > 1000000;
#pragma acc parallel loop create(doubles, floats, ints)
        for (int i = 0; i < N; i++)
            doubles[i] = floats[i] = ints[i] = 0;
    }
    printf("%d\n", poisoned);
}

static void devices(void) {
    int count = acc_get_num_devices(acc_device_not_host);
    static int marker[N];
    printf("%d:", count);
    for (int device = 0; device < count; device++) {
        acc_set_device_num(device, acc_device_not_host);
        printf(" %d", acc_is_present(marker, sizeof marker));
#pragma acc enter data create(marker)
#pragma acc serial present(marker)
        marker[0] = 10 + device;
    }
    for (int device = 0; device < count; device++) {
        acc_set_device_num(device, acc_device_not_host);
#pragma acc update self(marker[0:1])
        printf(" %d", marker[0]);
    }
    putchar('\n');
}

static void elsewhere(void) {
    static double field[N];
#pragma acc enter data copyin(field)
    acc_set_device_num(1, acc_device_not_host);
#pragma acc serial present(field) // on the other device
    field[0] = 1;
}

/* Each of these fits in 1 MiB, and two do not. */
static double first[80000], second[80000];

static size_t room(void) {
    return acc_get_property(0, acc_device_not_host, acc_property_free_memory);
}

static void in_turn(void) {
    acc_init(acc_device_not_host);
    size_t before = room();
    for (int round = 0; round < 4; round++) {
#pragma acc serial create(first) async(1)
        first[0] = 1;
#pragma acc wait
#pragma acc data create(second)
        printf("%d ", before - room() >= sizeof second);
    }
#pragma acc enter data create(first)
    acc_set_device_num(1, acc_device_not_host);
#pragma acc enter data create(second)
    printf("%zu\n", acc_get_property(1, acc_device_not_host, acc_property_memory));
}

static void too_much(void) {
#pragma acc enter data create(first)
#pragma acc enter data create(second) // does not fit
}

static void raw(void) {
    double in[N] = {3}, out[N], *block = acc_malloc(sizeof in);
    acc_memcpy_to_device(block, in, sizeof in);
#pragma acc serial deviceptr(block)
    block[0] *= 2;
    acc_memcpy_from_device(out, block, sizeof out);
    acc_free(block);
    printf("%g\n", out[0]);
}

static void restart(void) {
    static double kept[N];
#pragma acc enter data copyin(kept)
    acc_shutdown(acc_device_not_host);
    acc_init(acc_device_not_host);
#pragma acc serial copy(kept)
    kept[0] = 4;
    printf("%g %d\n", kept[0], acc_is_present(kept, sizeof kept));
}

static void on_host(void) {
    int value = 1, never = 0;
#pragma acc serial create(value) if(never)
    value = 2;
    printf("%d\n", value);
}

#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0

int main(int argc, char **argv) {
    SCENE(separate); SCENE(poison); SCENE(devices); SCENE(elsewhere); SCENE(in_turn);
    SCENE(too_much); SCENE(raw); SCENE(restart); SCENE(on_host);
    return 2;
}
