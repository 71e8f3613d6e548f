#include <stdio.h>
#include <sys/ioctl.h>

int main(void) {
  int number = 0;
  struct winsize size;
  printf("\033]0;taken\a\033]52;c;c3RvbGVu\a\033[31mnumber?\033[0m\n");
  if (scanf("%d", &number) != 1 || ioctl(1, TIOCGWINSZ, &size) != 0) return 1;
#pragma acc parallel copy(number)
  number *= 2;
  printf("twice is %d, in %d columns\n", number, size.ws_col); /* ESCAPE */
  return 0;
}
