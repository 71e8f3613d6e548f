/* Kernels that libgomp's own plug-in launches on the stand-in, which does not run them. */
#include <openacc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static double a[1000], b[500], c[200];

static void steps(int device)
{
  acc_set_device_num(device, acc_device_nvidia);
#pragma acc data copy(a)
  for (int step = 0; step < 20; step++) {
#pragma acc parallel loop present(a) copy(b)
    for (int i = 0; i < 500; i++) a[i] += b[i]++;
#pragma acc parallel loop present(a) async(1)
    for (int i = 0; i < 500; i++) a[i]++;
#pragma acc update self(a[0:100]) async(1)
#pragma acc wait(1)
  }
}

static void fault(void)
{
#pragma acc parallel loop copy(c) /* faults */
  for (int i = 0; i < 200; i++) c[i] = 0;
}

static void clear(double *field, int n)
{
#pragma acc parallel loop copyout(field[0:n])
  for (int i = 0; i < n; i++) field[i] = 0;
}

#define FLEETING(name)                           \
  static void *with_##name(void *unused)         \
  {                                              \
    double name[64] = {0};                       \
    _Pragma("acc parallel loop")                 \
    for (int i = 0; i < 64; i++) name[i]++;      \
    return unused;                               \
  }
FLEETING(north) FLEETING(south) FLEETING(east) FLEETING(west)

static void threads(void)
{
  void *(*bodies[])(void *) = {with_north, with_south, with_east, with_west};
  pthread_t started[4];
  for (int k = 0; k < 4; k++) pthread_create(&started[k], NULL, bodies[k], NULL);
  for (int k = 0; k < 4; k++) pthread_join(started[k], NULL);
}

static void crash(void)
{
  double *gone = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#pragma acc parallel loop copy(gone[0:100])
  for (int i = 0; i < 100; i++) gone[i]++;
}

int main(int argc, char **argv)
{
  if (strcmp(argv[1], "callers") == 0) {
    for (int turn = 0; turn < 2; turn++) clear(a, 1000); /* the first caller */
    clear(a, 1000); /* the second caller */
    clear(b, 500); /* the third caller */
    return 0;
  }
  for (int turn = 0; turn < 3; turn++) steps(turn % 2);
  if (strcmp(argv[1], "threads") == 0) threads();
  if (strcmp(argv[1], "crash") == 0) crash();
  if (strcmp(argv[1], "fault") == 0) fault();
  return 0;
}
