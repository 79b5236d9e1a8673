"""Usage: python -m benchmarks [NAME ...]"""

import asyncio
import shutil
import sys

from benchmarks import cpu, cuda, editor, features, jobs
from gpu_dap.targets.cuda.lifecycle import has_driver

has_gpu = has_driver() and shutil.which("nvcc")
if not has_gpu:
    print("No NVIDIA GPU with nvcc: the CUDA benchmarks are left out.")
for benchmark in (
    cpu.BENCHMARKS + jobs.BENCHMARKS + features.BENCHMARKS + editor.BENCHMARKS + (cuda.BENCHMARKS if has_gpu else [])
):
    if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
        asyncio.run(benchmark())
