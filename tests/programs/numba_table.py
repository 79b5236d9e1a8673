"""Numba's arrays in a kernel. One lane stores far out of bounds, for a core file."""

import numpy
from numba import cuda


@cuda.jit(debug=True, opt=False)
def shift(table, turned, out):
    row, column = cuda.grid(2)
    seen = table[row, column] + turned[column, row]
    out[row + (1 << 36) * (row == 2 and column == 1), column] = seen  # STORE


numbers = numpy.arange(12, dtype=numpy.float32).reshape(3, 4)
table = cuda.to_device(numbers)
shift[1, (3, 4)](table, cuda.to_device(numbers.T), cuda.device_array_like(table))
cuda.synchronize()
