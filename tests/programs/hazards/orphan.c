/* Leaves a child behind, which works once its parent has gone and then idles for good. */
#include "work.h"

int main(void)
{
  pid_t parent = getpid();
  if (fork() != 0) return 0;
  while (getppid() == parent) usleep(1000);
  work(3);
  pause();
}
