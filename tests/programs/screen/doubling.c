#include <stdio.h>

double level[4] = {1.5, 2.5, 3.5, 4.5};
int tide[2000];

int main(void) {
#pragma acc enter data copyin(level, tide)
#pragma acc parallel loop present(level, tide)
  for (int i = 0; i < 4; i++) {
    level[i] *= 2;
    if (i == 0) tide[1234] = 77;
  }
#pragma acc update self(level) // fetch
#pragma acc exit data delete(level, tide)
  printf("level %.1f\n", level[3]);
  return 7;
}
