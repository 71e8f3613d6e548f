/* GCC's OpenMP offloading. */
#include <omp.h>
#include <stdio.h>

enum { N = 64 };
double gain = 2;
#pragma omp declare target(gain)

int main(void) {
    double u[N], sum = 0, back[N];
    int on_host = 1;
    for (int i = 0; i < N; i++)
        u[i] = 1;
    gain = 3;
#pragma omp target update to(gain)
    gain = 100;
#pragma omp target data map(to: u)
    {
#pragma omp target teams distribute parallel for num_teams(2) num_threads(2)
        for (int i = 0; i < N; i++)
            u[i] *= gain;
#pragma omp target teams distribute parallel for reduction(+: sum) map(tofrom: sum)
        for (int i = 0; i < N; i++)
            sum += u[i];
#pragma omp target map(from: on_host) nowait
        on_host = omp_is_initial_device();
#pragma omp taskwait
    }
    printf("%d %g %g %d ", omp_get_num_devices(), u[0], sum, on_host);

    if (!omp_is_initial_device() || omp_get_num_devices() < 2)
        return 0;
    int host = omp_get_initial_device();
    double *block = omp_target_alloc(sizeof u, 1);
    omp_target_memcpy(block, u, sizeof u, 0, 0, 1, host);
#pragma omp target is_device_ptr(block) device(1)
    block[1] = 9;
    omp_target_memcpy(back, block, sizeof *u, 0, sizeof *u, host, 1);
    omp_target_free(block, 1);
    printf("%g\n", back[0]);
}
