/* A library that calls libc while the dynamic linker's lock is held for it. */
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void construct(void)
{
  usleep(2000);
  char *volatile text = malloc(1);
  if (write(1, text, 0) != 0) abort();
  free(text);
}
