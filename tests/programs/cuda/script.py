"""Calls the driver from Python, as the array libraries do."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

driver = ctypes.CDLL("./libcuda.so.1")


def allocate(count: int) -> int:
    return driver.cuMemAlloc_v2(byref(c_void_p()), c_size_t(count))  # the allocation


context = c_void_p()
driver.cuDevicePrimaryCtxRetain(byref(context), 0)  # the context
driver.cuCtxSetCurrent(context)
while allocate(300 << 20) == 0:
    pass
raise MemoryError
