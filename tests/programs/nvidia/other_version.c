/* Preloaded behind the shim, it makes the runtime behave as another version of it might.
   VERSION=counts has acc_copyin count a reference to present data, as OpenACC 2.5 asks.
   VERSION=twice counts each structured reference twice. VERSION=moved takes the flags as the name. */
#define _GNU_SOURCE
#include "compiled.h"
#include <dlfcn.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define PASSED file, function, answer, host, slot, offset, dims, shape, element, descriptor, descriptor_size, line

static int is(const char *version) { return !strcmp(getenv("VERSION"), version); }

void *acc_copyin(void *host, size_t bytes) {
  if (!is("counts") || !acc_is_present(host, bytes)) return REAL(acc_copyin)(host, bytes);
  void *answer;
  REAL(__pgi_uacc_dataonb)(0, 0, &answer, host, 0, 0, 0, 0, bytes, 0, 0, 1, 0, 0, PRESENT | DYNAMIC, -1, 0);
  return answer;
}

void __pgi_uacc_dataonb(ITEM, void *type, long flags, long queue, int device) {
  if (is("moved")) flags = (long)name, name = "moved";
  for (int times = is("twice") ? 2 : 1; times--;) REAL(__pgi_uacc_dataonb)(PASSED, name, type, flags, queue, device);
}
