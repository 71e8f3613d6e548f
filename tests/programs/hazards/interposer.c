/* Another tool's preloaded library, which hooks one of the same functions. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void GOACC_data_end(void)
{
  puts("interposed");
  ((void (*)(void))dlsym(RTLD_NEXT, "GOACC_data_end"))();
}
