/* Leaves a signal handler by longjmp, time and again. */
#include "work.h"
#include <setjmp.h>
#include <signal.h>

static sigjmp_buf back;

static void leave(int signal) { siglongjmp(back, 1); }

int main(void)
{
  signal(SIGUSR1, leave);
  for (volatile int round = 0; round < 5; round++) {
    work(1);
    if (!sigsetjmp(back, 1)) raise(SIGUSR1);
  }
  say("done");
}
