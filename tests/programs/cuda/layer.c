/* A library that stands in front of the next one of its kind. Its NAME comes from the compiler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

const char *layers(void)
{
  static char text[64];
  const char *(*next)(void) = dlsym(RTLD_NEXT, "layers");
  snprintf(text, sizeof text, "%s %s", NAME, next ? next() : "end");
  return text;
}

void *look_up_from_library(void *handle, const char *name)
{
  void *volatile found = dlsym(handle, name);
  return found;
}
