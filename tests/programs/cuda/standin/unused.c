/* What libgomp's plug-in insists on finding, and no test makes it call. */
#define UNUSED(name) int name(void) { return 801; /* CUDA_ERROR_NOT_SUPPORTED */ }

UNUSED(cuEventElapsedTime)
UNUSED(cuMemGetInfo_v2)
UNUSED(cuMemHostGetDevicePointer_v2)
UNUSED(cuModuleLoad)
