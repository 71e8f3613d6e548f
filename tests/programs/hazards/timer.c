/* Is interrupted all the time, stops included, as under a sampling profiler. */
#include "work.h"
#include <signal.h>
#include <sys/time.h>

static void tick(int signal) {}

int main(void)
{
  struct sigaction action = {.sa_handler = tick};
  struct itimerval often = {{0, 200}, {0, 200}}, never = {0};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &often, NULL);
  work(300);
  setitimer(ITIMER_REAL, &never, NULL);
  say("done");
}
