/* Gets the runtime only with a library that it loads privately, as Python does. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
  void *library = dlopen("./library.so", RTLD_NOW | RTLD_LOCAL);
  if (!library) return puts(dlerror()), 1;
  ((void (*)(void))dlsym(library, "library_work"))();
  puts("done");
}
