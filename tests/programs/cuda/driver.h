/* Reaches the driver by linking, or with -DBY_DLSYM or -DBY_PROC_ADDRESS by the other routes. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define STRING(name) #name
#define DRIVER dlopen("libcuda.so.1", RTLD_LAZY)
#define EXPORTED(name) dlsym(DRIVER, STRING(name))

#if defined BY_DLSYM
#define FIND(text, name) ((__typeof__(&name))EXPORTED(name))
#elif defined BY_PROC_ADDRESS
#define FIND(text, name) ((__typeof__(&name))by_address(text))

/* As CUDA's runtime does, this asks cuGetProcAddress for itself first. */
static void *by_address(const char *name)
{
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  int flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
#else
  int flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM;
#endif
  __typeof__(&cuGetProcAddress) get = dlsym(DRIVER, "cuGetProcAddress_v2");
  void *found;
  get("cuGetProcAddress", (void **)&get, CUDA_VERSION, flags, NULL);
  get(name, &found, CUDA_VERSION, flags, NULL);
  return found;
}
#else
#define FIND(text, name) name
#endif

/* A call that may fail, and one that may not. */
#define TRY(name, ...) FIND(#name, name)(__VA_ARGS__)
#define CU(name, ...) require(#name, FIND(#name, name)(__VA_ARGS__))
#define LAUNCH(kernel, stream) CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL)

static void require(const char *name, CUresult result)
{
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "%s failed with %d\n", name, result);
  exit(1);
}

static CUcontext start(void)
{
  CUcontext context;
  CU(cuInit, 0);
  CU(cuDevicePrimaryCtxRetain, &context, 0);
  CU(cuCtxSetCurrent, context);
  return context;
}

/* `idle` does nothing, and `fault` writes to address 0. */
static CUfunction kernel(const char *name)
{
  static const char ptx[] = ".version 7.0\n.target sm_60\n.address_size 64\n"
                            ".entry idle() { ret; }\n"
                            ".entry fault() { .reg .u64 a; mov.u64 a, 0; st.global.u64 [a], a; ret; }\n";
  CUmodule module;
  CUfunction function;
  CU(cuModuleLoadData, &module, ptx);
  CU(cuModuleGetFunction, &function, module, name);
  return function;
}
