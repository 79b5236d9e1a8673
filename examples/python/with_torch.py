from pathlib import Path

import torch
from torch.utils.cpp_extension import load

source = str(Path(__file__).with_name("with_torch.cu"))
load("scale", [source], extra_cuda_cflags=["-G"], is_python_module=False)

values = torch.arange(64, dtype=torch.float32, device="cuda")
torch.ops.example.scale(values, 3.0)
print(values[37].item())
