/* Takes random steps, and after each prints what the runtime says of its table.
   Usage: program SEED STEPS. A line is a step's name and then its answers. */
#include "driver.h"
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MARKER_QUEUE = 99, DEEPEST = 4 };

static int steps_left;
int depth;

int draw(int choices) { return (int)(lrand48() % choices); }

void answer(int device, const void *host, size_t bytes, int present, const void *address) {
    printf("|range %d %zu %zu %d %zu", device, (size_t)host, bytes, present, (size_t)address);
}

void ask(void *host, size_t bytes) {
    answer(acc_get_device_num(acc_device_nvidia), host, bytes, acc_is_present(host, bytes),
           acc_deviceptr(host));
}

int is_attached(void **slot) {
    void *on_device = *slot;
    if (acc_is_present(slot, sizeof *slot))
        acc_memcpy_from_device(&on_device, acc_deviceptr(slot), sizeof on_device);
    return on_device != *slot;
}

void ask_attached(void **slot) {
    printf("|slot %d %zu %d", acc_get_device_num(acc_device_nvidia), (size_t)slot, is_attached(slot));
}

void done(const char *what) {
    /* This wait marks the step's end in the trace. */
    acc_wait(MARKER_QUEUE);
    printf("%*s%s", 2 * depth, "", what);
    probe();
    putchar('\n');
}

void inside(const char *what) {
    depth++;
    done(what);
    for (int count = depth < DEEPEST ? draw(6) : 0; count > 0 && steps_left-- > 0; count--)
        step();
    depth--;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 1 << 16);
    srand48(atol(argv[1]));
    steps_left = atoi(argv[2]);
    acc_set_device_num(0, acc_device_nvidia);
    prepare();
    while (steps_left-- > 0)
        step();
    acc_wait_all();
    return 0;
}
