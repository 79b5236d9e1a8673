"""Planted bugs in kernels from Python. Each is run first without its bug."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, count, SIZE: tl.constexpr):
    cells = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    values = tl.load(source + cells, mask=cells < count)
    tl.store(target + cells, 2 * values, mask=cells < count)  # DOUBLE


@triton.jit
def normalise(source, target, count, SIZE: tl.constexpr):
    cells = tl.arange(0, SIZE)
    values = tl.load(source + cells, mask=cells < count, other=0)
    signs = values / tl.abs(values)  # NORMALISE
    tl.store(target + cells, (signs * 3).to(tl.float16), mask=cells < count)


@triton.jit
def product(left, right, target, count, SIZE: tl.constexpr):
    rows, total = tl.arange(0, SIZE), tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, count, SIZE):
        inner = start + rows
        a = tl.load(left + rows[:, None] * count + inner[None, :], mask=inner[None, :] < count, other=0)
        b = tl.load(right + inner[:, None] * SIZE + rows[None, :], mask=inner[:, None] < count, other=0)
        total = tl.dot(a, b, total)
    weights = tl.exp(total - tl.max(total, 0)[None, :])
    tl.store(target + rows[:, None] * SIZE + rows[None, :], weights / tl.sum(weights, 0)[None, :])


def overrun(bug):
    source, target = torch.ones(1001, device="cuda"), torch.zeros(1000, device="cuda")
    double[(8,)](source, target, 1000 + bug, SIZE=128)  # LAUNCH
    return target


def unwritten(bug):
    torch.ones(1000, device="cuda")
    source, target = torch.empty(1000, device="cuda"), torch.zeros(1000, device="cuda")
    source[: 1000 - bug] = 1
    double[(8,)](source, target, 1000, SIZE=128)
    return target


def nan(bug):
    source, target = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda", dtype=torch.float16)
    source[37] = 1 - bug
    normalise[(1,)](source, target, 100, SIZE=128)
    return target


def sound(bug):
    left, right = (torch.ones(shape, device="cuda", dtype=torch.float16) for shape in ((64, 240), (240, 64)))
    target = torch.empty(64, 64, device="cuda")
    product[(1,)](left, right, target, 240, SIZE=64)
    return target


for bug in (0, 1):
    for case in (overrun, unwritten, nan, sound):
        print(case.__name__, round(case(bug).cpu().sum().item(), 2), flush=True)
