import numpy
import pyopencl as cl

SOURCE = """
__kernel void scale(__global float *values, float factor)
{
    int index = get_global_id(0);
    float scaled = values[index] * factor;
    values[index] = scaled;  // STORE
}
"""

context = cl.Context(dev_type=cl.device_type.GPU)
queue = cl.CommandQueue(context)
values = numpy.arange(64, dtype=numpy.float32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
cl.Program(context, SOURCE).build().scale(queue, (64,), (32,), buffer, numpy.float32(3))
cl.enqueue_copy(queue, values, buffer)
print(values[37])
