/* random SEED STEPS: a correct, random sequence of directives and routines on two devices.
   At each kernel the runtime prints its table. */
#include "compiled.h"
#include <stdio.h>

enum { ARRAYS = 6, LENGTH = 64, DEEPEST = 4 };

static const char *names[ARRAYS] = {"a", "b", "c", "d", "e", "f"};
/* The padding keeps the runtime from joining neighbours. */
static struct { double values[LENGTH], padding; } arrays[ARRAYS];
static struct { long size; double *member; long gap, bounds[6]; } parent;
static long descriptors[ARRAYS][8];
static double rows[3][10], *table[3] = {rows[0], rows[1], rows[2]};
static int steps, device_number;

static int below(int limit) { return rand() % limit; }
#define ONE_OF(...) ((long[]){__VA_ARGS__}[below(sizeof (long[]){__VA_ARGS__} / sizeof(long))])

static void show(void) {
  fputs("at a kernel\n", stderr);
  acc_present_dump_all();
}

/* Part of an array that is mapped, or all of one that is not. */
struct section { int index, is_present; double *array; long first, count, flags, *descriptor; };

static struct section pick(int index) {
  double *array = arrays[index].values;
  struct section it = {index, acc_is_present(array, 8), array, 0, LENGTH};
  if (it.is_present && below(2)) it.first = below(LENGTH), it.count = below(LENGTH - it.first + 1);
  it.flags = it.is_present && below(2) ? PRESENT : ONE_OF(COPY, COPYIN, COPYOUT, ALLOCATE, COPY | IMPLICIT);
  it.descriptor = index % 3 ? 0 : descriptors[index];
  return it;
}

#define USE(call, it, flags) \
  call(flags, names[it.index], it.array, 0, it.descriptor, it.descriptor ? 48 : 0, 8, RANGE(it.first, it.count))
#define MEMBER_OF(call, flags) call(flags | MEMBER, "parent.member", rows[1], &parent.member, parent.bounds, 48, 8, RANGE(0, 5))
#define ROWS(call, flags) call(flags, "table", table, 0, 0, 0, 8, SHAPE({6, 1, 3, -1}, {0, -1, 3, -1}))

static void step(int depth) {
  int index = below(ARRAYS);
  struct section x = pick(index), y = pick((index + 1 + below(ARRAYS - 1)) % ARRAYS);
  double *start = x.array + x.first;
  size_t bytes = 8 * x.count;
  long flags = ONE_OF(COPY, COPYIN, ALLOCATE), own_queue = queue = ONE_OF(-1, -1, 1, 2);
  steps--;
  switch (below(16)) {
  case 0: case 1:
    KERNEL(USE(ON_SHAPE, x, x.flags); USE(ON_SHAPE, y, y.flags), show(), USE(OFF_SHAPE, x, x.flags); USE(OFF_SHAPE, y, y.flags));
    break;
  case 2: case 3:
    DATA(USE(ON_SHAPE, x, x.flags); USE(ON_SHAPE, y, y.flags));
    for (int count = depth < DEEPEST ? below(8) : 0; count-- && steps > 0;) step(depth + 1);
    queue = own_queue;
    END_DATA(USE(OFF_SHAPE, y, y.flags); USE(OFF_SHAPE, x, x.flags));
    break;
  case 4: flags = DYNAMIC | ONE_OF(COPYIN, ALLOCATE); ENTER_DATA(USE(ON_SHAPE, x, flags); USE(ON_SHAPE, y, flags)); break;
  case 5:
    flags = DYNAMIC | ONE_OF(COPYOUT, CREATE) | ONE_OF(0, 0, FINALIZE);
    if (x.is_present && x.count) EXIT_DATA(USE(OFF_SHAPE, x, flags));
    break;
  case 6: (below(2) ? acc_copyin : acc_create)(start, bytes); break;
  case 7: if (x.is_present) (below(2) ? acc_copyout : acc_delete)(start, bytes); break;
  case 8: if (x.is_present && bytes) (below(2) ? acc_update_self : acc_update_device)(start, bytes); break;
  case 9:
    if (x.is_present && y.is_present)
      UPDATE(TO_DEVICE(names[x.index], x.array, x.first, x.count);
             MOVE(__pgi_uacc_datadowna, OUT, names[y.index], y.array, SHAPE({1, 1, 2, 8}, {2, 8, 3, 8})));
    break;
  case 10: KERNEL(ON(NO_CREATE, names[index], x.array, 0, LENGTH), show(), OFF(NO_CREATE, names[index], x.array, 0, LENGTH)); break;
  case 11:
    parent.member = rows[1];
    DATA(ON(COPYIN, "parent", &parent, 0, 1));
    KERNEL(MEMBER_OF(ON_SHAPE, flags), show(), MEMBER_OF(OFF_SHAPE, flags));
    if (below(2)) acc_attach(&parent.member), acc_detach(&parent.member);
    END_DATA(OFF(COPYIN, "parent", &parent, 0, 1));
    break;
  case 12:
    DATA(ROWS(ON_SHAPE, flags));
    KERNEL(ROWS(ON_SHAPE, PRESENT), show(), ROWS(OFF_SHAPE, PRESENT));
    END_DATA(ROWS(OFF_SHAPE, flags));
    break;
  case 13:
    if (!x.is_present) {
      void *block = acc_malloc(bytes);
      acc_map_data(x.array, block, bytes);
      acc_memcpy_to_device(block, x.array, 16);
      COMPUTE(show());
      acc_unmap_data(x.array);
      acc_free(block);
    }
    break;
  case 14:
    if (!x.is_present && !acc_is_present(descriptors[1], 8)) {
      void *mirror = __pgi_uacc_mirror_allocd(LENGTH, 8, descriptors[1], 48, 0, __LINE__, names[index], x.array, 0, 0);
      KERNEL(ON(PRESENT, names[index], x.array, 0, 4), show(), OFF(PRESENT, names[index], x.array, 0, 4));
      __pgi_uacc_mirror_deallocb(mirror, descriptors[1], 48, __LINE__, names[index], 0);
    }
    break;
  default:
    if (!depth) acc_set_device_num(device_number ^= 1, NVIDIA);
  }
  acc_wait_all();
}

int main(int argc, char **argv) {
  start_up();
  acc_set_device_num(0, NVIDIA);
  srand(atoi(argv[1]));
  for (steps = atoi(argv[2]); steps > 0;) step(0);
  COMPUTE(show());
}
