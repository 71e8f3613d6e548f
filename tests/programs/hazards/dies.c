/* Dies in the way that its argument names, straight after its last directive. */
#include "work.h"
#include <signal.h>

static float field[64];

int main(int argc, char **argv)
{
#pragma acc enter data copyin(field)
  work(500);
  if (!strcmp(argv[1], "abort")) abort();
  if (!strcmp(argv[1], "segv")) *(volatile int *)8 = 1;
  if (!strcmp(argv[1], "kill")) raise(SIGKILL);
  if (!strcmp(argv[1], "_exit")) _exit(7);
  if (!strcmp(argv[1], "quick_exit")) quick_exit(8);
  exit(9);
}
