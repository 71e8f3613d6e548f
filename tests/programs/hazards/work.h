/* What each hazard is wrapped around: COUNT kernels, whose result is checked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void work(int count)
{
  int cells[16] = {0};
  for (int k = 0; k < count; k++) {
#pragma acc parallel loop copy(cells)
    for (int i = 0; i < 16; i++) cells[i] += i;
  }
  if (cells[15] != 15 * count) abort();
}

static inline void await_success(pid_t child)
{
  int status;
  if (waitpid(child, &status, 0) != child || status != 0) abort();
}

static inline void say(const char *text)
{
  puts(text);
  fflush(stdout);
}
