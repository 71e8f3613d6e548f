/* usage: forks CHILDREN. Each child works by itself, one after another. */
#include "work.h"

int main(int argc, char **argv)
{
  work(1);
  for (int i = 0; i < atoi(argv[1]); i++) {
    pid_t child = fork();
    if (child == 0) {
      work(2);
      _exit(0);
    }
    await_success(child);
  }
  work(1);
  if (wait(NULL) != -1) abort();
  say("done");
}
