"""Array work whose sizes grow, so that the memory pool keeps asking for more."""

import cupy
import numpy

total = 0
for step in range(1, 41):
    values = cupy.asarray(numpy.arange(10_000 * step))
    total += int((values.copy() * 2).sum()) + int(values[:100].get().sum())
print(total)
