/* usage: ends HOW. It runs a kernel, and then ends in that way. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *how = "";

static int is(const char *name) { return strcmp(how, name) == 0; }

__attribute__((destructor)) static void at_the_very_end(void)
{
  if (is("destructor")) raise(SIGSEGV);
}

int main(int argc, char **argv)
{
  static int field[8];
  if (argc > 1) how = argv[1];
#pragma acc parallel loop copyout(field)
  for (int i = 0; i < 8; i++) field[i] = i;
  if (is("segv")) raise(SIGSEGV);
  if (is("kill")) raise(SIGKILL);
  if (is("vfork")) {
    if (vfork() == 0) _exit(0);
    raise(SIGKILL);
  }
  if (is("exit")) exit(3);
  if (is("_exit")) _exit(0);
  if (is("_Exit")) _Exit(0);
  if (is("quick_exit")) quick_exit(0);
  if (is("pthread_exit")) pthread_exit(NULL);
  if (is("exec")) execlp("true", "true", NULL);
}
