/* Graph nodes, batches and arrays. These scenes are for the stand-in only. */
#include "driver.h"

static char host[4096];
static CUdeviceptr device;
static CUstream stream;
static CUgraph graph;
static CUgraphNode node;
static CUgraphExec executable;

static void prepare(void)
{
  start();
  CU(cuStreamCreate, &stream, 0);
  CU(cuMemAlloc, &device, sizeof host);
  CU(cuGraphCreate, &graph, 0);
}

static void launch_thrice(void)
{
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 3; i++) CU(cuGraphLaunch, executable, stream);
}

void recaptured_batch(void)
{
  prepare();
  CUdeviceptr to[] = {device, (CUdeviceptr)host}, from[] = {(CUdeviceptr)host, device};
  size_t bytes[] = {100, 7}, first = 0;
  CU(cuStreamBeginRecaptureToGraph, stream, CU_STREAM_CAPTURE_MODE_GLOBAL, graph, NULL, NULL);
  CU(cuMemcpyBatchAsync, to, from, bytes, 2, &(CUmemcpyAttributes){0}, &first, 1, stream);
  CU(cuStreamEndCapture, stream, &graph);
  launch_thrice();
}

void conditional(void)
{
  prepare();
  CU(cuGraphAddNode, &node, graph, NULL, NULL, 0, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_CONDITIONAL});
  launch_thrice();
}

void edited(void)
{
  prepare();
  CU(cuGraphAddNode, &node, graph, NULL, NULL, 0, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_KERNEL});
  launch_thrice();
  CU(cuGraphNodeSetEnabled, executable, node, 0);
}

void array(void)
{
  prepare();
  CUarray texels;
  CU(cuArray3DCreate, &texels, &(CUDA_ARRAY3D_DESCRIPTOR){8, 8, 8, CU_AD_FORMAT_FLOAT, 2});
  CUDA_MEMCPY3D_BATCH_OP block = {{CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = (CUdeviceptr)host},
                                  {CU_MEMCPY_OPERAND_TYPE_ARRAY, .op.array.array = texels}, {5, 3, 2}};
  CU(cuMemcpy3DBatchAsync, 1, &block, 0, stream);
}

/* 1 + 2 + 4 pages go to the device, of which 4 come back; the last 8 are on the host already. */
void prefetches(void)
{
  enum { PAGE = 4096 };
  CUdeviceptr grid;
  prepare();
  CU(cuMemAllocManaged, &grid, 15 * PAGE, CU_MEM_ATTACH_GLOBAL);
  CUdeviceptr ranges[] = {grid, grid + PAGE, grid + 3 * PAGE, grid + 7 * PAGE};
  size_t bytes[] = {PAGE, 2 * PAGE, 4 * PAGE, 8 * PAGE}, firsts[] = {0, 3};
  CUmemLocation places[] = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, {CU_MEM_LOCATION_TYPE_HOST}};
  CU(cuMemPrefetchBatchAsync, ranges, bytes, 4, places, firsts, 2, 0, stream);
  CU(cuMemDiscardAndPrefetchBatchAsync, ranges + 2, bytes + 2, 1, places + 1, firsts, 1, 0, stream);
}
