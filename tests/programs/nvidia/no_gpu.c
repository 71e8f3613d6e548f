/* As much of the CUDA driver and of cudart as NVIDIA's OpenACC runtime needs, on host memory.
   Allocations and copies are real. Kernels do nothing, so a program's results are wrong.
   NO_GPU_DEVICES says how many devices there are. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define CAPACITY (16ul << 30)
#define SUCCEEDS(name) int name() { return 0; }
#define REFUSES(name) int name() { return 801; }
#define MAKES(name) int name(void **handle) { *handle = malloc(8); return 0; }
#define SETS(name, to) int name(int *value) { *value = to; return 0; }
#define COPIES(name) int name(void *to, void *from, size_t n) { memmove(to, from, n); return 0; }
#define FILLS(name, type) int name(type *to, type value, size_t n) { while (n--) *to++ = value; return 0; }

static char contexts[8];
static __thread char *current = contexts, *pushed;
static struct { char *start; size_t bytes; } managed[64];
static int managed_count;
/* What waiting for a stream returns. A test sets it to have a kernel fault. */
int no_gpu_fault;
static struct { const void *host; void *device; } globals[256];
static int global_count;

SUCCEEDS(cuInit) SUCCEEDS(cuMemAdvise) SUCCEEDS(cuMemPrefetchAsync)
SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuCtxSetLimit) SUCCEEDS(cuCtxSetCacheConfig) SUCCEEDS(cuCtxDestroy_v2)
SUCCEEDS(cuDevicePrimaryCtxSetFlags) SUCCEEDS(cuDevicePrimaryCtxRelease) SUCCEEDS(cuDevicePrimaryCtxReset)
SUCCEEDS(cuStreamQuery) SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuLaunchKernel) SUCCEEDS(cuFuncSetCacheConfig) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuProfilerStop)
SUCCEEDS(cuMemHostRegister_v2) SUCCEEDS(cuMemHostUnregister)
MAKES(cuStreamCreate) MAKES(cuEventCreate) MAKES(cuModuleLoadData) MAKES(cuModuleLoadDataEx)
MAKES(cuModuleGetFunction) MAKES(cuFuncGetModule)
SETS(cuCtxGetDevice, current - contexts) SETS(cuDriverGetVersion, 11050)
SETS(cuOccupancyMaxActiveBlocksPerMultiprocessor, 16)
COPIES(cuMemcpyHtoD_v2) COPIES(cuMemcpyDtoH_v2) COPIES(cuMemcpyDtoD_v2)
COPIES(cuMemcpyHtoDAsync_v2) COPIES(cuMemcpyDtoHAsync_v2) COPIES(cuMemcpyDtoDAsync_v2)
FILLS(cuMemsetD32_v2, int) FILLS(cuMemsetD32Async, int) FILLS(cuMemsetD8_v2, char) FILLS(cuMemsetD8Async, char)

/* The runtime insists that these exist. */
REFUSES(cuCtxCreate) REFUSES(cuCtxCreate_v2) REFUSES(cuCtxDestroy) REFUSES(cuCtxPopCurrent)
REFUSES(cuCtxPushCurrent) REFUSES(cuDeviceTotalMem) REFUSES(cuEventDestroy) REFUSES(cuEventElapsedTime)
REFUSES(cuFuncSetBlockShape) REFUSES(cuFuncSetSharedSize) REFUSES(cuMemAlloc)
REFUSES(cuMemAllocHost) REFUSES(cuMemFree) REFUSES(cuMemGetInfo)
REFUSES(cuMemHostRegister) REFUSES(cuMemcpy2D) REFUSES(cuMemcpy2DAsync)
REFUSES(cuMemcpy2DUnaligned)
REFUSES(cuMemcpyDtoD) REFUSES(cuMemcpyDtoDAsync) REFUSES(cuMemcpyDtoH) REFUSES(cuMemcpyDtoHAsync)
REFUSES(cuMemcpyHtoD) REFUSES(cuMemcpyHtoDAsync) REFUSES(cuMemoryGetInfo) REFUSES(cuMemsetD32)
REFUSES(cuMemsetD8) REFUSES(cuModuleGetGlobal) REFUSES(cuModuleGetGlobal_v2) REFUSES(cuModuleLoad)
REFUSES(cuStreamDestroy)

int cuDeviceGetCount(int *count) { *count = atoi(getenv("NO_GPU_DEVICES") ?: "1"); return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuCtxGetCurrent(void **context) { *context = current; return 0; }
int cuCtxSetCurrent(char *context) { current = context ?: contexts; return 0; }
int cuCtxPushCurrent_v2(char *context) { pushed = current, current = context; return 0; }
int cuCtxPopCurrent_v2() { current = pushed ?: contexts; return 0; }
int cuDevicePrimaryCtxRetain(void **primary, int device) { *primary = contexts + device; return 0; }
int cuStreamSynchronize() { return no_gpu_fault; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) { *flags = *active = 0; return 0; }
int cuDeviceComputeCapability(int *major, int *minor) { *major = 8, *minor = 0; return 0; }
int cuDeviceGetName(char *name, int room) { strncpy(name, "no GPU", room); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { *bytes = CAPACITY; return 0; }
int cuMemGetInfo_v2(size_t *left, size_t *all) { *left = *all = CAPACITY; return 0; }
int cuDeviceGetAttribute(int *value, int attribute) {
  *value = attribute == 75 ? 8 : attribute == 76 ? 0 : attribute == 10 ? 32 : 1024;
  return 0;
}
int cuPointerGetAttribute() { return 1; }
/* Whatever is not managed passes for the device's memory, so that a debugger can read it. */
int cuPointerGetAttributes(unsigned count, int *attributes, int **values, char *address) {
  enum { MEMORY_TYPE = 2, IS_MANAGED = 8, ON_DEVICE = 2 };
  int is_managed = 0;
  for (int i = 0; i < managed_count; i++)
    is_managed |= managed[i].start <= address && address < managed[i].start + managed[i].bytes;
  for (unsigned i = 0; i < count; i++)
    *values[i] = attributes[i] == IS_MANAGED ? is_managed : attributes[i] == MEMORY_TYPE ? ON_DEVICE : 0;
  return 0;
}
int cuMemAllocManaged(char **block, size_t n) {
  if (managed_count == 64 || posix_memalign((void **)block, 4096, n)) return 2;
  managed[managed_count].start = *block;
  managed[managed_count++].bytes = n;
  return 0;
}
struct side { size_t x, y; int type; char *host, *device; void *array; size_t pitch; };
struct plane { struct side from, to; size_t width, height; };
static char *row(struct side *side, size_t y) {
  return (side->type == 1 ? side->host : side->device) + (side->y + y) * side->pitch + side->x;
}
#define COPIES_PLANE(name)                                                                     \
  int name(struct plane *p) {                                                                  \
    for (size_t y = 0; y < p->height; y++) memmove(row(&p->to, y), row(&p->from, y), p->width); \
    return 0;                                                                                  \
  }
COPIES_PLANE(cuMemcpy2D_v2) COPIES_PLANE(cuMemcpy2DAsync_v2) COPIES_PLANE(cuMemcpy2DUnaligned_v2)
int cuMemAlloc_v2(void **block, size_t n) { return n > CAPACITY || posix_memalign(block, 512, n) ? 2 : 0; }
int cuMemHostAlloc(void **block, size_t n) { return posix_memalign(block, 512, n) ? 2 : 0; }
int cuMemAllocHost_v2(void **block, size_t n) { return posix_memalign(block, 512, n) ? 2 : 0; }
int cuMemFree_v2(void *block) { free(block); return 0; }
int cuMemFreeHost(void *block) { free(block); return 0; }
int cuStreamAddCallback(void *stream, void (*call)(void *, int, void *), void *data) {
  call(stream, 0, data);
  return 0;
}

SUCCEEDS(cudaFree) SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaProfilerStart) SUCCEEDS(cudaProfilerStop) SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaInitModule)
SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaUnregisterFatBinary)
SETS(cudaGetDevice, current - contexts) SETS(cudaRuntimeGetVersion, 11050) SETS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, 16)
MAKES(cudaGetFuncBySymbol)

int cudaSetDevice(int device) { current = contexts + device; return 0; }
void *__cudaRegisterFatBinary() { return malloc(8); }
int cudaMemGetInfo(size_t *left, size_t *all) { *left = *all = CAPACITY; return 0; }
int cudaHostAlloc(void **block, size_t n) { return posix_memalign(block, 512, n) ? 2 : 0; }
int cudaFreeHost(void *block) { free(block); return 0; }
void __cudaRegisterVar(void *module, void *host, char *address, char *name, int external, size_t bytes) {
  globals[global_count].host = host;
  globals[global_count++].device = calloc(1, bytes);
}
int cudaGetSymbolAddress(void **device, const void *host) {
  for (int i = 0; i < global_count; i++)
    if (globals[i].host == host) return *device = globals[i].device, 0;
  return 13;
}
struct dim3 { unsigned x, y, z; };
int cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block, void **arguments, size_t shared, void *stream) {
  int (*launch)() = dlsym(RTLD_DEFAULT, "cuLaunchKernel");
  return launch(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments, NULL);
}
