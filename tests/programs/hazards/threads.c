/* usage: threads AT_ONCE ROUNDS KERNELS_EACH */
#include "work.h"
#include <pthread.h>

static void *run(void *count)
{
  work(atoi(count));
  return NULL;
}

int main(int argc, char **argv)
{
  pthread_t threads[64];
  int at_once = atoi(argv[1]);
  for (int round = 0; round < atoi(argv[2]); round++) {
    for (int i = 0; i < at_once; i++) pthread_create(&threads[i], NULL, run, argv[3]);
    for (int i = 0; i < at_once; i++) pthread_join(threads[i], NULL);
  }
  say("done");
}
