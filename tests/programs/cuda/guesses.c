/* The host changes part of an array, and a kernel reads from it. The stand-in runs no kernel, which
   looks like a GPU's run of one that only reads. */
enum { N = 200, LARGE = 20000 };

/* The host does WRITE for each `i`, and the kernel sums READ. */
#define SCENE(name, declaration, count, write, read)               \
  void name(void)                                                  \
  {                                                                \
    static declaration;                                            \
    double sum = 0;                                                \
    _Pragma("acc enter data copyin(u)")                            \
    for (int i = 0; i < count; i++) write = i + 1;                 \
    _Pragma("acc parallel loop present(u) reduction(+: sum)")      \
    for (int i = 0; i < count; i++) sum += read;                   \
    _Pragma("acc exit data delete(u)")                             \
  }

SCENE(other_float, float u[N][2], N, u[i][1], u[i][0])
SCENE(other_double, double u[N][3], N, u[i][1] = u[i][2], u[i][0])
SCENE(fifth_double, double u[N][5], N, u[i][0] = u[i][1] = u[i][2] = u[i][3], u[i][4])
SCENE(other_double_of_many, double u[LARGE][2], LARGE, u[i][1], u[i][0])
SCENE(other_half_of_each_row, double u[10][2][50], 500, u[i / 50][1][i % 50], u[i / 50][0][i % 50])
SCENE(other_plane_of_many, double u[40][2][500], LARGE, u[i / 500][1][i % 500], u[i / 500][0][i % 500])

SCENE(round_doubles, double u[N], N, u[i], u[i])
SCENE(many_round_doubles, double u[LARGE], LARGE, u[i], u[i])
SCENE(small_integers, long u[N], N, u[i], u[i])
SCENE(interior, double u[42][42], 1600, u[1 + i / 40][1 + i % 40], u[1 + i / 40][i % 40])

static struct { double height, depth; float xy[4]; } cells[N];

void other_number_of_the_member(void)
{
  double sum = 0;
#pragma acc data copyin(cells)
  {
    for (int i = 0; i < N; i++) cells[i].xy[1] = cells[i].xy[3] = i + 1;
#pragma acc parallel loop present(cells) reduction(+: sum)
    for (int i = 0; i < N; i++) sum += cells[i].xy[0];
  }
}

void named_member(void)
{
  double sum = 0;
#pragma acc data copyin(cells)
  {
    for (int i = 0; i < N; i++) cells[i].depth = i + 0.1;
#pragma acc parallel loop present(cells) reduction(+: sum)
    for (int i = 0; i < N; i++) sum += cells[i].depth;
  }
}

static double east[N], west[N];

static void change(double *values)
{
  for (int i = 0; i < N; i++) values[i] = i + 0.1;
}

static void sum_member(int changes_it)
{
  struct { double *wanted, *other; } grid = {east, west};
  double sum = 0;
#pragma acc enter data copyin(grid)
#pragma acc enter data copyin(grid.wanted[0:N], grid.other[0:N])
  change(changes_it ? grid.wanted : grid.other);
#pragma acc parallel loop present(grid) reduction(+: sum)
  for (int i = 0; i < N; i++) sum += grid.wanted[i];
}

void other_attached_member(void) { sum_member(0); }
void attached_member(void) { sum_member(1); }

/* All are in one allocation, so the device's `tail.values` points into one of the others. */
void section_after_stale_data(void)
{
  double before[N] = {0}, sum = 0;
  struct { double *values; } tail = {east};
#pragma acc enter data copyin(tail)
#pragma acc data copyin(before) copyin(tail.values[50:100]) copyin(west)
  {
    change(before);
    change(west);
#pragma acc parallel loop present(tail) reduction(+: sum)
    for (int i = 50; i < 150; i++) sum += tail.values[i];
  }
}
