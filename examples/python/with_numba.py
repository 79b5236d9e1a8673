import numpy
from numba import cuda


@cuda.jit(debug=True, opt=False)
def scale(values, factor):
    index = cuda.grid(1)
    scaled = values[index] * factor
    values[index] = scaled  # STORE


values = cuda.to_device(numpy.arange(64, dtype=numpy.float32))
scale[2, 32](values, 3.0)
print(values.copy_to_host()[37])
