import torch
import triton
import triton.language as tl


@triton.jit
def scale(values, factor, size: tl.constexpr):
    indices = tl.program_id(0) * size + tl.arange(0, size)
    scaled = tl.load(values + indices) * factor
    tl.store(values + indices, scaled)  # STORE


values = torch.arange(256, dtype=torch.float32, device="cuda")
scale[(2,)](values, 3.0, size=128)
print(values[37].item())
