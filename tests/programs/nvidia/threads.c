/* Four threads on two devices, each with data of its own and with data that they share. */
#define _GNU_SOURCE
#include "compiled.h"
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static double shared[100];

static void *work(void *number) {
  acc_set_device_num((long)number % 2, NVIDIA);
  for (int step = 0; step < 500; step++) {
    double own[16];
    KERNEL(ON(PRESENT, "shared", shared, 0, 100); ON(COPY, "own", own, 0, 16), ,
           OFF(PRESENT, "shared", shared, 0, 100); OFF(COPY, "own", own, 0, 16));
  }
  return 0;
}

int main(void) {
  pthread_t threads[4];
  /* The runtime is safe for threads only where its lock is libnvomp's. */
  Dl_info lock;
  assert(dladdr(dlsym(RTLD_DEFAULT, "__kmpc_critical"), &lock) && strstr(lock.dli_fname, "libnvomp"));
  start_up();
  for (int device = 0; device < 2; device++) {
    acc_set_device_num(device, NVIDIA);
    acc_copyin(shared, sizeof shared);
  }
  for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, (void *)i);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
