/* The process looks like a zombie while its second thread works on. */
#include "work.h"
#include <pthread.h>

static void *run(void *unused)
{
  usleep(200000);
  work(2);
  say("done");
  exit(0);
}

int main(void)
{
  pthread_t thread;
  work(1);
  pthread_create(&thread, NULL, run, NULL);
  pthread_exit(NULL);
}
