/* Is killed while other threads are in the middle of writing records. */
#include "work.h"
#include <pthread.h>
#include <signal.h>

static float field[64], last[64];

static void *churn(void *unused)
{
  for (;;) {
#pragma acc data present(field)
    {}
  }
}

int main(void)
{
  pthread_t thread;
#pragma acc enter data copyin(field)
  for (int i = 0; i < 8; i++) pthread_create(&thread, NULL, churn, NULL);
  usleep(20000);
#pragma acc enter data copyin(last)
  raise(SIGKILL);
}
