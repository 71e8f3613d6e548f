/* Bad frees of the offload runtime's raw memory. The argument picks one. */
#include <omp.h>
#include <openacc.h>
#include <string.h>

int main(int argc, char **argv)
{
  for (int step = 0; step < 3; step++) acc_free(acc_malloc(800));
  acc_free(NULL);
  char *block = acc_malloc(800);
  if (strcmp(argv[1], "interior") == 0) acc_free(block + 8); /* the inner free */
  if (strcmp(argv[1], "wild") == 0) acc_free(argv); /* the wild free */
  acc_free(block); /* the first free */
  if (strcmp(argv[1], "twice") == 0) acc_free(block); /* the second free */
  if (strcmp(argv[1], "openmp") == 0) {
    block = omp_target_alloc(800, 0);
    omp_target_free(block, 0);
    omp_target_free(block, 0); /* the second OpenMP free */
  }
  return 0;
}
