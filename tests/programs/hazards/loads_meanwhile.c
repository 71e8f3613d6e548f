/* One thread loads and unloads a library, while another runs the first directives. */
#include "work.h"
#include <dlfcn.h>
#include <pthread.h>

static _Atomic int done;

static void *load(void *unused)
{
  while (!done) {
    dlclose(dlopen("./library.so", RTLD_NOW));
    usleep(100);
  }
  return unused;
}

int main(void)
{
  pthread_t loader;
  pthread_create(&loader, NULL, load, NULL);
  work(5);
  done = 1;
  pthread_join(loader, NULL);
  say("done");
}
