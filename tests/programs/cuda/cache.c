/* A caching allocator in a library without debug information, as PyTorch and CuPy have. */
#include <cuda.h>

CUdeviceptr cache_take(size_t bytes)
{
  CUdeviceptr address = 0;
  cuMemAlloc(&address, bytes);
  return address;
}
