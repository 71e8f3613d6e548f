/* usage: ranks crowd|spread|fail. Under `fail`, rank 2 updates data that it has not mapped. */
#include <mpi.h>
#include <openacc.h>
#include <string.h>

double field[100], halo[10];

int main(int argc, char **argv)
{
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "crowd") != 0)
    acc_set_device_num(rank % acc_get_num_devices(acc_device_nvidia), acc_device_nvidia);
#pragma acc enter data copyin(field)
#pragma acc parallel loop present(field)
  for (int i = 0; i < 100; i++) field[i] += rank;
  MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(argv[1], "fail") == 0 && rank == 2) {
#pragma acc parallel loop present(halo)
    for (int i = 0; i < 10; i++) halo[i] = 0;
  }
  MPI_Barrier(MPI_COMM_WORLD);
#pragma acc exit data copyout(field)
  MPI_Finalize();
  return 0;
}
