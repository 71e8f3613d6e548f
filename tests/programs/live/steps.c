/* Host and device come to differ, and then the program fails. With an argument it first asks a question. */
#include <stdio.h>
#include <sys/ioctl.h>

static double u[4] = {1, 2, 3, 4}, v[4], drag[4];

int main(int argc, char **argv)
{
  if (argc > 1) {
    struct winsize size;
    int answer;
    if (scanf("%d", &answer) != 1 || ioctl(1, TIOCGWINSZ, &size)) return 2;
    printf("twice %d on %dx%d\n", 2 * answer, size.ws_col, size.ws_row);
  }
#pragma acc enter data copyin(u) /* first */
#pragma acc parallel loop present(u) /* second */
  for (int i = 0; i < 4; i++) u[i] *= 10;
#pragma acc enter data copyin(v) /* third */
#pragma acc parallel loop present(drag) /* fails */
  for (int i = 0; i < 4; i++) drag[i] = 0;
}
