"""Runs a kernel in each of two workers of a pool. The argument is the way that they are started."""

import multiprocessing
import sys

KERNEL = """
kernel void scale(global int *cells, int factor) {
    int i = get_global_id(0);
    cells[i] = i * factor; // SCALE
}
"""


def work(factor):
    import numpy as np
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices())
    queue, cells = cl.CommandQueue(context), np.zeros(8, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, cells.nbytes)
    cl.Program(context, KERNEL).build().scale(queue, cells.shape, None, buffer, np.int32(factor))
    cl.enqueue_copy(queue, cells, buffer)
    return int(cells.sum())


if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(pool.map(work, [2, 3]))
