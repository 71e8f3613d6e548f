/* Prints what the dynamic linker answers. Under accscope it must print the same. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* From layer.c. */
const char *layers(void);
void *look_up_from_library(void *handle, const char *name);

__attribute__((weak)) int cuInit(unsigned flags);

static void *look_up_here(void *handle, const char *name)
{
  void *volatile found = dlsym(handle, name);
  return found;
}

static void probe(const char *how, void *(*look_up)(void *, const char *), void *handle)
{
  const char *names[] = {"cuMemAlloc_v2", "cuGetProcAddress_v2", "cuMemAlloc", "cuserid", "acc_copyin", "c", ""};
  for (unsigned i = 0; i < sizeof names / sizeof *names; i++) {
    dlsym(RTLD_DEFAULT, "an earlier failure");
    errno = EDOM;
    void *found = look_up(handle, names[i]);
    int kept = errno == EDOM;
    const char *error = dlerror();
    printf("%s %s: found %d, errno kept %d, %s", how, names[i], found != NULL, kept,
           error ? strstr(error, "undefined") : "no error");
    printf(", then %s\n", dlerror() ? "an error" : "none");
  }
}

static void probe_every_way(void)
{
  probe("default", look_up_here, RTLD_DEFAULT);
  probe("next", look_up_here, RTLD_NEXT);
  probe("program", look_up_here, dlopen(NULL, RTLD_LAZY));
  probe("libc", look_up_here, dlopen("libc.so.6", RTLD_LAZY));
  probe("library's default", look_up_from_library, RTLD_DEFAULT);
  probe("library's next", look_up_from_library, RTLD_NEXT);
}

int main(void)
{
  printf("%s; weak %d\n", layers(), cuInit != NULL);
  probe_every_way();
  probe("driver", look_up_here, dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL));
  probe_every_way();
  dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
  probe_every_way();
  return 0;
}
