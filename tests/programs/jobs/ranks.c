/* usage: ranks [FAILING_RANK]. That rank forgets to map its array. */
#include <mpi.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
  int rank, total;
  static int halo[32];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  acc_set_device_num(rank % 2, acc_get_device_type());
#pragma acc enter data create(halo) if(argc < 2 || rank != atoi(argv[1]))
#pragma acc parallel loop present(halo) /* needs it */
  for (int i = 0; i < 32; i++) halo[i] = rank;
#pragma acc exit data copyout(halo)
  MPI_Allreduce(halo, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("total %d\n", total);
  MPI_Finalize();
}
