/* Misuses of the driver, and healthy programs that resemble them. The argument picks one. */
#include "driver.h"
#include <string.h>

enum { BYTES = 1 << 20, STEPS = 40 };

/* From cache.c. */
CUdeviceptr cache_take(size_t bytes);

static CUdeviceptr field, other;

static void twice(void)
{
  cuMemAlloc(&field, BYTES);
  cuMemFree(field); /* the first free */
  cuMemFree(field); /* the second free */
}

static void interior(void)
{
  CU(cuMemAlloc, &field, BYTES);
  cuMemFree(field + 256); /* the inner free */
}

static void wild(void)
{
  cuMemFree((CUdeviceptr)&field); /* the wild free */
}

static void wrong_function(void)
{
  CU(cuMemAllocHost, (void **)&field, BYTES);
  cuMemFree(field); /* the wrong free */
}

static void leak(void)
{
  CUfunction idle = kernel("idle");
  for (int step = 0; step < STEPS; step++) {
    cuMemAlloc(&other, BYTES); /* the leak */
    LAUNCH(idle, 0);
  }
}

static void set_up_once(void)
{
  CUfunction idle = kernel("idle");
  for (int slab = 0; slab < STEPS; slab++) CU(cuMemAlloc, &field, BYTES);
  for (int step = 0; step < STEPS; step++) LAUNCH(idle, 0);
}

static void cached(void)
{
  CUfunction idle = kernel("idle");
  for (int step = 1; step <= STEPS; step++) {
    cache_take(step * 1000);
    LAUNCH(idle, 0);
  }
}

static void exhausted(void)
{
  cuMemAlloc(&field, 900 * BYTES); /* the holder */
  CU(cuMemAlloc, &other, 200 * BYTES); /* the last straw */
}

static void settle_for_less(void)
{
  size_t bytes = (size_t)1 << 33;
  while (cuMemAlloc(&field, bytes) != CUDA_SUCCESS) bytes /= 2;
  CU(cuMemFree, field);
}

static void fail_for_another_reason(void)
{
  settle_for_less();
  exit(3);
}

static void fault(void)
{
  CUfunction idle = kernel("idle"), bad = kernel("fault");
  CU(cuMemAlloc, &field, BYTES);
  LAUNCH(idle, 0);
  cuCtxSynchronize();
  LAUNCH(bad, 0); /* the faulting launch */
  cuCtxSynchronize(); /* the wait */
  cuMemFree(field);
}

static void ignored_error(void)
{
  cuMemcpyHtoD(0, &field, 8); /* the refused copy */
}

int main(int argc, char **argv)
{
  start();
#define CASE(name) if (strcmp(argv[1], #name) == 0) name()
  CASE(twice);
  CASE(interior);
  CASE(wild);
  CASE(wrong_function);
  CASE(leak);
  CASE(set_up_once);
  CASE(cached);
  CASE(exhausted);
  CASE(settle_for_less);
  CASE(fail_for_another_reason);
  CASE(fault);
  CASE(ignored_error);
  CU(cuDevicePrimaryCtxRelease, 0);
  return 0;
}
