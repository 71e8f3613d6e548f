/* Fills device memory with OpenMP 6's routine. */
#include <omp.h>
#include <stdio.h>

int main(void) {
    char *bytes = omp_target_alloc(64, 0);
    int sum = 0;
    omp_target_memset(bytes, 3, 64, 0);
#pragma omp target is_device_ptr(bytes) map(tofrom: sum)
    for (int i = 0; i < 64; i++) sum += bytes[i];
    omp_target_free(bytes, 0);
    printf("%d\n", sum);
}
