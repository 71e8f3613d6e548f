/* Makes each kind of driver call, with no managed memory, and prints the totals that it expects.
   It runs on the stand-in and on a real GPU alike. */
#include "driver.h"
#include <string.h>

enum { ROOM = 1 << 16, GRANULE = 2 << 20 };

static struct tally {
  size_t count, bytes;
} allocations, host_allocations, uploads, downloads, device_copies, memsets;
static size_t kernels;

static size_t add(struct tally *tally, size_t bytes)
{
  tally->count++;
  tally->bytes += bytes;
  return bytes;
}

static char plain[ROOM] __attribute__((aligned(4096)));
static CUdeviceptr a, b;
static void *pinned;
static CUcontext context;
static CUstream stream;

static void allocate(void)
{
  CUdeviceptr address;
  size_t pitch;
  void *host;
  CU(cuMemAllocPitch, &address, &pitch, 100, 7, 4);
  add(&allocations, pitch * 7);
  CU(cuMemFree, address);
  CU(cuMemAllocAsync, &address, add(&allocations, 3000), stream);
  CU(cuMemFreeAsync, address, stream);

  CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemoryPool pool;
  CU(cuMemPoolCreate, &pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device});
  CU(cuMemAllocFromPoolAsync, &address, add(&allocations, 5000), pool, stream);
  CU(cuMemFreeAsync, address, stream);
  CU(cuStreamSynchronize, stream);
  CU(cuMemPoolTrimTo, pool, 0);
  CU(cuMemPoolDestroy, pool);

  CUmemGenericAllocationHandle handle;
  CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
  CU(cuMemAddressReserve, &address, GRANULE, 0, 0, 0);
  CU(cuMemCreate, &handle, add(&allocations, GRANULE), &properties, 0);
  CU(cuMemMap, address, GRANULE, 0, handle, 0);
  CU(cuMemRelease, handle);
  CU(cuMemSetAccess, address, GRANULE, &(CUmemAccessDesc){device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
  CU(cuMemUnmap, address, GRANULE);
  CU(cuMemAddressFree, address, GRANULE);

  CU(cuMemHostAlloc, &host, add(&host_allocations, 8192), 0);
  CU(cuMemFreeHost, host);
  CU(cuMemHostRegister, plain, add(&host_allocations, 4096), 0);
  CU(cuMemHostUnregister, plain);
}

static void copy_lines(void)
{
  CU(cuMemcpyHtoD, a, plain, add(&uploads, 101));
  CU(cuMemcpyHtoDAsync, a, pinned, add(&uploads, 103), 0); /* on the default stream */
  CU(cuMemcpy, a, (CUdeviceptr)plain, add(&uploads, 107));
  CU(cuMemcpyDtoH, plain, a, add(&downloads, 211));
  CU(cuMemcpyDtoHAsync, pinned, a, add(&downloads, 223), stream);
  CU(cuMemcpyAsync, (CUdeviceptr)pinned, a + 8, add(&downloads, 227), stream);
  CU(cuMemcpyDtoD, b, a, add(&device_copies, 307));
  CU(cuMemcpyDtoDAsync, b, a, add(&device_copies, 311), stream);
  CU(cuMemcpy, b, a, add(&device_copies, 313));
  CU(cuMemcpyPeer, b, context, a, context, add(&device_copies, 317));
  CU(cuMemcpyPeerAsync, b, context, a, context, add(&device_copies, 331), stream);

  CUdeviceptr to[] = {a, (CUdeviceptr)pinned + 4096}, from[] = {(CUdeviceptr)pinned, b};
  size_t bytes[] = {add(&uploads, 109), add(&downloads, 229)}, first = 0;
  CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  CU(cuMemcpyBatchAsync, to, from, bytes, 2, &attributes, &first, 1, stream);
#if CUDA_VERSION >= 13050
  CU(cuMemcpyWithAttributesAsync, a, (CUdeviceptr)pinned, add(&uploads, 113), &attributes, stream);
#endif
}

#define HOST(end) .end##MemoryType = CU_MEMORYTYPE_HOST, .end##Host = pinned, .end##Pitch = 64
#define DEVICE(end, at) .end##MemoryType = CU_MEMORYTYPE_DEVICE, .end##Device = at, .end##Pitch = 512
#define UNIFIED(end, at) .end##MemoryType = CU_MEMORYTYPE_UNIFIED, .end##Device = at, .end##Pitch = 512
#define PLANE .WidthInBytes = 40, .Height = 3
#define VOLUME PLANE, .Depth = 5, .srcHeight = 4, .dstHeight = 4

static void copy_shapes(void)
{
  CU(cuMemcpy2D, &(CUDA_MEMCPY2D){DEVICE(dst, a), HOST(src), PLANE}), add(&uploads, 120);
  CU(cuMemcpy2DUnaligned, &(CUDA_MEMCPY2D){HOST(dst), UNIFIED(src, a), PLANE}), add(&downloads, 120);
  CU(cuMemcpy2DAsync, &(CUDA_MEMCPY2D){DEVICE(dst, b), DEVICE(src, a), PLANE}, stream), add(&device_copies, 120);
  CU(cuMemcpy3D, &(CUDA_MEMCPY3D){DEVICE(dst, a), HOST(src), VOLUME}), add(&uploads, 600);
  CU(cuMemcpy3DAsync, &(CUDA_MEMCPY3D){HOST(dst), DEVICE(src, a), VOLUME}, stream), add(&downloads, 600);
  CUDA_MEMCPY3D_PEER peer = {DEVICE(dst, b), DEVICE(src, a), VOLUME, .srcContext = context, .dstContext = context};
  CU(cuMemcpy3DPeer, &peer), add(&device_copies, 600);
  CU(cuMemcpy3DPeerAsync, &peer, stream), add(&device_copies, 600);
}

#define POINTER(at) {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = (CUdeviceptr)(at)}

static void copy_blocks(void)
{
  CUDA_MEMCPY3D_BATCH_OP blocks[] = {
      {POINTER(pinned), POINTER(a), {7, 3, 2}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
      {POINTER(b), POINTER((char *)pinned + 4096), {11, 3, 2}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
  };
  CU(cuMemcpy3DBatchAsync, 2, blocks, 0, stream), add(&uploads, 42), add(&downloads, 66);
#if CUDA_VERSION >= 13050
  CU(cuMemcpy3DWithAttributesAsync, &blocks[1], 0, stream), add(&downloads, 66);
#endif
}

static void fill(void)
{
  CU(cuMemsetD8, a, 1, add(&memsets, 11));
  CU(cuMemsetD16, a, 1, add(&memsets, 26) / 2);
  CU(cuMemsetD32, a, 1, add(&memsets, 68) / 4);
  CU(cuMemsetD8Async, a, 1, add(&memsets, 19), stream);
  CU(cuMemsetD16Async, a, 1, add(&memsets, 46) / 2, stream);
  CU(cuMemsetD32Async, a, 1, add(&memsets, 116) / 4, stream);
  CU(cuMemsetD2D8, a, 512, 1, add(&memsets, 21) / 3, 3);
  CU(cuMemsetD2D16, a, 512, 1, add(&memsets, 42) / 6, 3);
  CU(cuMemsetD2D32, a, 512, 1, add(&memsets, 84) / 12, 3);
  CU(cuMemsetD2D8Async, a, 512, 1, add(&memsets, 15) / 3, 3, stream);
  CU(cuMemsetD2D16Async, a, 512, 1, add(&memsets, 30) / 6, 3, stream);
  CU(cuMemsetD2D32Async, a, 512, 1, add(&memsets, 60) / 12, 3, stream);
}

static void launch(void)
{
  CUfunction idle = kernel("idle");
  LAUNCH(idle, stream);
  CU(cuLaunchCooperativeKernel, idle, 1, 1, 1, 1, 1, 1, 0, stream, NULL);
  CU(cuLaunchKernelEx, &(CUlaunchConfig){1, 1, 1, 1, 1, 1, .hStream = stream}, idle, NULL, NULL);
  kernels += 3;

  /* Captured work does not run, and then runs at each launch of its graph. */
  CUgraph graph;
  CUgraphExec executable;
  CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CU(cuMemcpyHtoDAsync, a, pinned, 1009, stream);
  CU(cuMemsetD32Async, b, 1, 25, stream);
  LAUNCH(idle, stream);
  CU(cuLaunchKernelEx, &(CUlaunchConfig){1, 1, 1, 1, 1, 1, .hStream = stream}, idle, NULL, NULL);
  CU(cuStreamEndCapture, stream, &graph);
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 3; i++, kernels += 2)
    CU(cuGraphLaunch, executable, stream), add(&uploads, 1009), add(&memsets, 100);

  /* So does what it allocates and frees. */
  CUdeviceptr scratch;
  CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CU(cuMemAllocAsync, &scratch, 7000, stream);
  LAUNCH(idle, stream);
  CU(cuMemFreeAsync, scratch, stream);
  CU(cuStreamEndCapture, stream, &graph);
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 2; i++, kernels++)
    CU(cuGraphLaunch, executable, stream), add(&allocations, 7000);
}

static void synchronize(void)
{
  CUevent event;
  CUstream other;
  CU(cuEventCreate, &event, 0);
  CU(cuStreamCreateWithPriority, &other, 0, 0);
  CU(cuEventRecord, event, stream);
  CU(cuEventRecordWithFlags, event, stream, 0);
  CU(cuStreamWaitEvent, other, event, 0);
  TRY(cuEventQuery, event);
  CU(cuEventSynchronize, event);
  CU(cuStreamSynchronize, other);
  CU(cuStreamDestroy, other);
  CU(cuEventDestroy, event);
}

int main(void)
{
  context = start();
  CU(cuStreamCreate, &stream, 0);
  CU(cuMemAlloc, &a, add(&allocations, ROOM));
  CU(cuMemAlloc, &b, add(&allocations, ROOM));
  CU(cuMemAllocHost, &pinned, add(&host_allocations, ROOM));
  allocate();
  copy_lines();
  copy_shapes();
  copy_blocks();
  fill();
  launch();
  synchronize();

  char answer[8] = "";
  CU(cuMemcpyHtoD, a, "intact", add(&uploads, 7)); /* the last upload */
  CU(cuMemcpyDtoH, answer, a, add(&downloads, 7));
  CU(cuMemFreeHost, pinned);
  CU(cuMemFree, a);
  CU(cuMemFree, b);
  CU(cuDevicePrimaryCtxRelease, 0);

#define SHOW(tally) printf("\"" #tally "\": {\"count\": %zu, \"bytes\": %zu}, ", tally.count, tally.bytes)
  printf("{");
  SHOW(allocations), SHOW(host_allocations), SHOW(uploads), SHOW(downloads), SHOW(device_copies), SHOW(memsets);
  printf("\"kernels\": %zu, \"failures\": 0}\n", kernels);
  return strcmp(answer, "intact") != 0;
}
