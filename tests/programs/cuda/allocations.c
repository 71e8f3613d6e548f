/* Holds memory of several kinds at once. */
#include "driver.h"

int main(void)
{
  CUdeviceptr weights, batch, scratch;
  void *staging;
  start();
  cuMemAllocHost(&staging, 4 << 20);
  cuMemAlloc(&batch, 100 << 20);
  cuMemAlloc(&weights, 600 << 20);
  cuMemAllocAsync(&scratch, 280 << 20, 0);
  cuMemFreeAsync(scratch, 0);
  cuMemFree(weights);
  cuMemFree(batch);
  cuMemFreeHost(staging);
  return 0;
}
