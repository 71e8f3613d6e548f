/* Prints why a library did not load, each time by a function that it has not called before. */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *reason(void)
{
  return dlopen("/no/such/library.so", RTLD_NOW) ? "it loaded" : dlerror();
}

static void complain(const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stdout, format, arguments);
  va_end(arguments);
}

int main(void)
{
  fprintf(stdout, "%s\n", reason());
  complain("%s\n", reason());
  const char *text = reason();
  fwrite(text, 1, strlen(text), stdout);
  fflush(stdout);
  text = reason();
  signal(SIGUSR1, SIG_IGN);
  if (write(1, text, strlen(text)) < 0) return 1;
#pragma acc serial
  {}
  return 0;
}
