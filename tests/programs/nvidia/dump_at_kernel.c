/* Preloaded behind the shim, it has the runtime print its table at the start of each compute construct. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void __pgi_uacc_computestart2(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
  __typeof__(&__pgi_uacc_computestart2) real = dlsym(RTLD_NEXT, __func__);
  void (*dump)(void) = dlsym(RTLD_NEXT, "acc_present_dump_all");
  real(a, b, c, d, e, f, g, h, i, j);
  fputs("\nat a kernel\n", stderr);
  dump();
}
