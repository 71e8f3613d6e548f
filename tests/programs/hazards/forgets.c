/* Closes every descriptor and clears its environment, before and between its directives. */
#include "work.h"
#include <fcntl.h>

int main(void)
{
  for (int round = 0; round < 2; round++) {
    for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor);
    clearenv();
    if (chdir("/") != 0) abort();
    work(2);
    if (open("/dev/null", O_RDONLY) != 0 || open("/dev/null", O_RDONLY) != 1) abort();
    work(2);
  }
}
