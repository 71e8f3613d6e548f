/* Frees a small block that lies just before a large one, whose four pages then come back. */
#include <stdint.h>
#include <stdlib.h>

enum { PAGE = 4096, BYTES = 4 * PAGE };

int main(void)
{
  char *large = NULL, *small = NULL;
  for (int tries = 0; (uintptr_t)large - (uintptr_t)small - 1 >= PAGE - 1; tries++) {
    if (tries == 1000) return 2;
    small = malloc(3000), large = malloc(BYTES);
  }
#pragma acc serial copyout(large[0:BYTES], small[0:1])
  for (int i = 0; i < BYTES; i++) large[i] = small[0] = 1;
  free(small);
  int sum = 0;
  for (int i = 0; i < BYTES; i++) sum += large[i];
  return sum != BYTES;
}
