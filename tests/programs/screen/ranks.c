// One rank of a job, without MPI: rank 2 forgets to map its halo.
#include <stdlib.h>

double field[100], halo[10];

int main(void) {
  int rank = atoi(getenv("OMPI_COMM_WORLD_RANK"));
#pragma acc enter data copyin(field)
#pragma acc enter data copyin(halo) if (rank != 2)
#pragma acc parallel present(field, halo)
  field[0] = halo[0];
#pragma acc exit data delete(field, halo)
  return 0;
}
