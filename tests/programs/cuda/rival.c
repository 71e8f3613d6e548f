/* Another tool's preloaded wrapper, which finds the driver's function through its handle. */
#include "driver.h"

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
  fputs("the rival saw an allocation\n", stderr);
  return ((__typeof__(&cuMemAlloc))EXPORTED(cuMemAlloc))(address, bytes);
}
