"""Reads a whole array of numbers in bulk, for statistics, a plot or a `.npy` file."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpu_dap.model.errors import UserError
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.protocol.messages import ArrayBody
from gpu_dap.values.evaluation import evaluate_expression
from gpu_dap.values.reader import Reader
from gpu_dap.values.small_floats import Format, format_of
from gpu_dap.values.tree import Elements

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_BYTES = 256 << 20
_CHUNK = 4 << 20
# Each form gives the components' type, and their number.
_VECTOR = re.compile(
    r"(u?(?:char|short|int|long|longlong)|half|float|double)(\d+)"
    r"|sycl::(?:vec|marray)<(.+), (\d+)[ulUL]*>"
    r"|(.+?) __attribute__ ?\(\(vector_size\((\d+)\)\)\)"
)


async def _number_format(reader: Reader, element: str) -> tuple[str | Format, tuple[int, ...], tuple[int, ...]]:
    """NumPy's name for the numbers in an element, or their format; the element's shape; and that with its padding."""
    kind = await reader.type_of(element)
    inner = tuple(map(int, re.findall(r"\[(\d+)\]", kind)))
    base = re.split(r"\s*(?:\[|__attribute__)", kind)[0]
    (whole,) = await reader.numbers(f"sizeof({element})")
    stored = inner
    if vector := _VECTOR.fullmatch(re.sub(r"\s*\[\d+\]", "", kind)):
        base, width = filter(None, vector.groups())
        # Except in CUDA and in a marray, three components take the room of four.
        is_padded = width == "3" and whole // math.prod(inner) % 3
        inner, stored = (*inner, int(width)), (*inner, 4 if is_padded else int(width))
    return _scalar_format(base, whole // math.prod(stored), kind), inner, stored


def _scalar_format(base: str, size: int, kind: str) -> str | Format:
    if small := format_of("__nv_bfloat16" if base.endswith("bfloat16") else base):
        return small
    if re.search(r"(?:^|\b|_)(?:float|double|half|_Float\d+)$", base) and size <= 8:
        return f"<f{size}"
    if re.fullmatch(r"(?:(?:un)?signed|u?(?:char|short|int|long)|_?[bB]ool| )+", base):
        return f"<{'u' if base.startswith('u') or 'unsigned' in base else 'i'}{size}"
    raise UserError(f"The elements are of the type {kind}, and only arrays of numbers have statistics.")


async def read_array(reader: Reader, text: str, count: int | None, progress: Callable[[float], None]) -> NDArray[Any]:
    import numpy

    variable = await evaluate_expression(reader, text)
    elements = variable.contents
    is_pointer = not isinstance(elements, Elements) or elements.open_ended
    if count and variable.type.endswith("*") and variable.address and variable.address.space == "generic":
        # It may point to another block's shared memory, of which the debugger can't show even a preview.
        elements = Elements(await reader.now.memory.reachable(reader.place, variable.source.expression), text, (count,))
    elif count and (
        is_pointer or (isinstance(elements, Elements) and count < elements.shape[0] and len(elements.shape) == 1)
    ):
        elements = (await evaluate_expression(reader, f"{text},{count}")).contents
    elif not isinstance(elements, Elements) and not variable.type.endswith("*"):
        raise UserError(f"`{text}` is no array of numbers, but {variable.text[:200]}")
    elif is_pointer:
        raise UserError(f"`{text}` has no length of its own. If it is a pointer, give a count: /array {text} 1024")
    assert isinstance(elements, Elements)
    first = elements.element(0).expression
    kind, inner, stored = await _number_format(reader, first)
    dtype = numpy.dtype(kind if isinstance(kind, str) else f"<u{kind.size}")
    size = dtype.itemsize * math.prod(stored)
    if math.prod(elements.shape) * size > MAX_BYTES:
        raise UserError(
            f"`{text}` is larger than the limit of {MAX_BYTES >> 20} MiB. Ask for a part: {text}[0]@1000000"
        )
    address = await reader.address(first)
    if not address:
        raise UserError(f"`{text}` is not in memory.")
    data = await _gather(reader, address, elements, size, progress)
    array: NDArray[Any] = numpy.frombuffer(data, dtype).reshape(elements.shape + stored)
    if stored != inner:
        array = array[..., : inner[-1]]
    if isinstance(kind, str):
        return array
    return numpy.array([kind.value(bits) for bits in range(1 << 8 * kind.size)], "<f4").take(array)


async def _gather(
    reader: Reader, address: MemoryAddress, elements: Elements, size: int, progress: Callable[[float], None]
) -> bytes:
    """The elements' bytes, in the order of their subscripts. Those that lie close together are read as one."""
    import numpy

    shape, strides = elements.shape, elements.strides
    if not all(shape):
        return b""

    def span(first_axis: int) -> range:
        ends = [(count - 1) * stride for count, stride in zip(shape[first_axis:], strides[first_axis:], strict=True)]
        return range(sum(min(0, end) for end in ends) * size, (sum(max(0, end) for end in ends) + 1) * size)

    inner = next(axis for axis in range(len(shape) + 1) if len(span(axis)) <= 4 * size * math.prod(shape[axis:]) + 4096)
    piece, parts = span(inner), list[bytes]()
    for row in itertools.product(*map(range, shape[:inner])):
        start, data = sum(index * stride for index, stride in zip(row, strides, strict=False)) * size, bytearray()
        for done in range(piece.start, piece.stop, _CHUNK):
            data += await reader.now.memory.read_bulk(address + start + done, min(_CHUNK, piece.stop - done))
            progress((len(parts) + len(data) / len(piece)) / math.prod(shape[:inner]))
        steps = [stride * size for stride in strides[inner:]]
        parts.append(numpy.ndarray(shape[inner:], f"V{size}", data, -piece.start, steps).tobytes())
    return b"".join(parts)


def statistics(array: NDArray[Any]) -> ArrayBody:
    """`min`, `max` and `mean` leave out NaN and infinity, and are None if nothing else is there."""
    import numpy

    flat = array.ravel()
    nans, finite = numpy.isnan(flat), flat[numpy.isfinite(flat)]
    with numpy.errstate(over="ignore"):
        mean = float(finite.mean(dtype="f8")) if finite.size else None
    if mean is not None and not math.isfinite(mean):
        mean = float((finite / finite.size).sum(dtype="f8"))
    return {
        "count": flat.size,
        "min": finite.min().item() if finite.size else None,
        "max": finite.max().item() if finite.size else None,
        "mean": mean,
        "nan": int(nans.sum()),
        "inf": int(numpy.isinf(flat).sum()),
        "firstNan": int(nans.argmax()) if nans.any() else None,
        "shape": list(array.shape),
    }


def json_values(array: NDArray[Any], limit: int) -> list[float | str]:
    """JSON has no NaN or infinity, so they are strings."""
    return [value if math.isfinite(value) else str(value) for value in array.ravel()[:limit].tolist()]


def save(array: NDArray[Any], path: str) -> str:
    import numpy

    with open(path, "xb") as file:
        numpy.save(file, array)
    return path
