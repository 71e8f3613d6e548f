/* Starts itself in a child, and then replaces itself. */
#include "work.h"

int main(int argc, char **argv)
{
  work(1);
  if (argc > 1) return say(argv[1]), 0;
  pid_t child = fork();
  if (child == 0) execl(argv[0], argv[0], "child", NULL);
  await_success(child);
  if (system("./program shell") != 0) abort();
  execl(argv[0], argv[0], "replaced", NULL);
  abort();
}
