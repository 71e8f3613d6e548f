/* Works, waits for a line or the end of its input, and then writes far more than a ring holds.
   With an argument it counts the signals that it gets, in place of dying of them. */
#include "work.h"
#include <signal.h>

static float field[64];
static volatile sig_atomic_t signals;

static void count(int signal)
{
  signals++;
  if (write(1, "signalled\n", 10) < 0) abort();
}

int main(int argc, char **argv)
{
  if (argc > 1) signal(SIGTERM, count);
#pragma acc enter data copyin(field)
  work(3);
  say("ready");
  getchar();
  for (int i = 0; i < 100000; i++) {
#pragma acc data present(field)
    {}
  }
  work(1);
#pragma acc exit data delete(field)
  printf("done after %d signals\n", signals);
}
