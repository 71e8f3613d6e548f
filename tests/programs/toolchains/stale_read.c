/* Prints its argument and whether it hands a libgomp on to its children, then reads stale data. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int stale_read(void) {
    double a[100] = {0};
#pragma acc data copyin(a)
    {
#pragma acc parallel loop
        for (int i = 0; i < 100; i++)
            a[i] = i;
        printf("%g\n", a[5]); /* the stale read */
    }
    return 0;
}

int main(int argc, char **argv) {
#ifdef NEW_ROUTINE
    omp_get_uid_from_device(0);
#endif
    const char *preloads = getenv("LD_PRELOAD");
    printf("[%s] %d ", argv[argc - 1], preloads && strstr(preloads, "libgomp"));
    return stale_read();
}
