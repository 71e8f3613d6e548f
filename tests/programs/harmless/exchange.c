/* Two ranks exchange short and long messages: into stale host copies, and between device copies. */
#include <mpi.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 100000 };
static int rank;

static void fill(double *out, double *in, int n) {
    int value = rank + 1;
#pragma acc parallel loop present(out[0:n], in[0:n])
    for (int i = 0; i < n; i++) {
        out[i] = value;
        in[i] = -1;
    }
}

static void total(double *in, int n) {
    double sum = 0;
#pragma acc parallel loop present(in[0:n]) reduction(+: sum)
    for (int i = 0; i < n; i++)
        sum += in[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.0f\n", sum);
}

static void swap(double *out, double *in, int n) {
    MPI_Request requests[2];
    MPI_Irecv(in, n, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests);
    MPI_Isend(out, n, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    acc_device_t type = acc_get_device_type();
    acc_set_device_num(rank % acc_get_num_devices(type), type);
    double *out = malloc(N * sizeof *out), *in = malloc(N * sizeof *in);
#pragma acc data create(out[0:N], in[0:N])
    for (int n = 10; n <= N; n *= 100) {
        fill(out, in, n);
#pragma acc update self(out[0:n])
        swap(out, in, n);
#pragma acc update device(in[0:n])
        total(in, n);

        fill(out, in, n);
#pragma acc update self(out[0:n])
        MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
#pragma acc update device(in[0:n])
        total(in, n);

        fill(out, in, n);
#pragma acc host_data use_device(out, in)
        swap(out, in, n);
        total(in, n);

        fill(out, in, n);
#pragma acc host_data use_device(out)
        MPI_Bcast(out, n, MPI_DOUBLE, 1, MPI_COMM_WORLD);
        total(out, n);
    }
    MPI_Finalize();
}
