/* Each thread maps data while the other's OpenMP kernel is being launched. */
#include <stdio.h>
#include <unistd.h>

enum { N = 64, ROUNDS = 3000 };

int main(void) {
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        double u[N] = {0};
#pragma omp target map(to: u)
        u[0] = 1;
    }
    puts("done");
    fflush(stdout);
    /* On the stand-in, libgomp's own clean-up fails after an OpenMP kernel. */
    _exit(0);
}
