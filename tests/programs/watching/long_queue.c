/* A download races with a queued kernel, with many other directives before the next wait. */
#include <stdio.h>
#include <stdlib.h>

static double field[100], other[100];

static void busy(int steps) {
    for (int step = 0; step < steps; step++) {
#pragma acc parallel loop present(other) async(1)
        for (int i = 0; i < 100; i++) other[i] += 1;
    }
}

int main(int count, char **arguments) {
#pragma acc data copy(field, other)
    {
#pragma acc parallel loop async(1)
        for (int i = 0; i < 100; i++) field[i] = i;
        if (count > 3) {
#pragma acc wait(1)
        }
        busy(atoi(arguments[1]));
#pragma acc update self(field)
        printf("%g\n", field[99]);
        busy(atoi(arguments[2]));
#pragma acc wait
    }
}
