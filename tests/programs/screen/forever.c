#include <stdio.h>
#include <unistd.h>

double field[100];

int main(void) {
  FILE *file = fopen("pid", "w");
  fprintf(file, "%d", getpid());
  fclose(file);
#pragma acc enter data copyin(field)
  while (access("stop", F_OK) != 0) {
#pragma acc update device(field)
    usleep(2000);
  }
#pragma acc exit data delete(field)
  return 3;
}
