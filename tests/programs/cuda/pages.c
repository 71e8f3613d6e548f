/* Scripts what CUPTI would report for 16 managed pages. It is for the stand-in only. */
#include "driver.h"
#include <cupti.h>

#define COUNTER(kind) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##kind
#define CAUSE(cause) CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_##cause

enum { PAGE = 4096 };

/* In the stand-in for CUPTI, where that is linked. */
__attribute__((weak)) void script(CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t address, uint64_t value, uint32_t flags);

static CUdeviceptr grid;

static void move(CUpti_ActivityUnifiedMemoryCounterKind kind, int first, int count, uint32_t cause)
{
  if (script) script(kind, grid + first * PAGE, count * PAGE, cause);
}

static void touch_on_host(int first, int count)
{
  uint64_t instruction = (uint64_t)__builtin_return_address(0) - 1;
  if (script) script(COUNTER(CPU_PAGE_FAULT_COUNT), grid + first * PAGE, instruction, 0);
  move(COUNTER(BYTES_TRANSFER_DTOH), first, count, CAUSE(COHERENCE));
}

int main(void)
{
  start();
  CUfunction idle = kernel("idle");
  CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  cuMemAllocManaged(&grid, 16 * PAGE, CU_MEM_ATTACH_GLOBAL);
  CU(cuMemAdvise, grid, 16 * PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, device);
  CU(cuMemPrefetchAsync, grid + 8 * PAGE, 6 * PAGE, device, 0, 0); /* the prefetch */
  move(COUNTER(BYTES_TRANSFER_HTOD), 8, 6, CAUSE(USER));
  for (int step = 0; step < 40; step++) {
    LAUNCH(idle, 0); /* the launch */
    move(COUNTER(BYTES_TRANSFER_HTOD), 0, 1, CAUSE(COHERENCE));
    move(COUNTER(BYTES_TRANSFER_HTOD), 1, 3, CAUSE(PREFETCH));
    cuCtxSynchronize();
    touch_on_host(0, 4); /* the host's touch */
  }
  move(COUNTER(BYTES_TRANSFER_DTOH), 12, 2, CAUSE(EVICTION));
  CU(cuMemFree, grid);
  return 0;
}
