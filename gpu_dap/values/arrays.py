"""Reads a whole array of numbers in bulk, for statistics, a plot or a `.npy` file."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpu_dap.model.errors import UserError
from gpu_dap.protocol.messages import ArrayBody
from gpu_dap.values.evaluation import evaluate_expression
from gpu_dap.values.reader import Reader
from gpu_dap.values.tree import Elements

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_BYTES = 256 << 20
_CHUNK = 4 << 20


async def _number_format(reader: Reader, element: str) -> tuple[str, tuple[int, ...]]:
    """NumPy's name for the numbers in an element, and the element's shape if it is an array itself."""
    kind = await reader.type_of(element)
    inner = tuple(map(int, re.findall(r"\[(\d+)\]", kind) or re.findall(r"vector_size\((\d+)\)", kind)))
    base = re.split(r"\s*(?:\[|__attribute__)", kind)[0]
    size = (await reader.numbers(f"sizeof({element})"))[0] // math.prod(inner)
    if base.endswith("bfloat16"):
        return "bfloat16", inner
    if re.search(r"(?:^|\b|_)(?:float|double|half|_Float\d+)$", base) and size <= 8:
        return f"<f{size}", inner
    if re.fullmatch(r"(?:(?:un)?signed|u?(?:char|short|int|long)|_?[bB]ool| )+", base):
        return f"<{'u' if base.startswith('u') or 'unsigned' in base else 'i'}{size}", inner
    raise UserError(f"The elements are of the type {kind}, and only arrays of numbers have statistics.")


async def read_array(reader: Reader, text: str, count: int | None, progress: Callable[[float], None]) -> NDArray[Any]:
    import numpy

    variable = await evaluate_expression(reader, text)
    elements = variable.contents
    is_pointer = not isinstance(elements, Elements) or elements.open_ended
    if count and (
        is_pointer or (isinstance(elements, Elements) and count < elements.shape[0] and len(elements.shape) == 1)
    ):
        elements = (await evaluate_expression(reader, f"{text},{count}")).contents
    elif is_pointer:
        raise UserError(f"`{text}` has no length of its own. If it is a pointer, give a count: /array {text} 1024")
    assert isinstance(elements, Elements)
    first = elements.element(0).expression
    name, inner = await _number_format(reader, first)
    dtype = numpy.dtype("<u2" if name == "bfloat16" else name)
    size = dtype.itemsize * math.prod(inner)
    if math.prod(elements.shape) * size > MAX_BYTES:
        raise UserError(
            f"`{text}` is larger than the limit of {MAX_BYTES >> 20} MiB. Ask for a part: {text}[0]@1000000"
        )
    address = await reader.address(first)
    if not address:
        raise UserError(f"`{text}` is not in memory.")
    # Rows that lie end to end are read as one.
    shape, strides = list(elements.shape), list(elements.strides)
    while len(shape) > 1 and strides[-2] == shape[-1]:
        shape[-2:], strides[-2:] = [shape[-2] * shape[-1]], [1]
    data = bytearray()
    for row in itertools.product(*map(range, shape[:-1])):
        start = sum(index * stride for index, stride in zip(row, strides, strict=False)) * size
        for done in range(0, shape[-1] * size, _CHUNK):
            data += await reader.now.memory.read_bulk(address + start + done, min(_CHUNK, shape[-1] * size - done))
            progress(len(data) / (math.prod(shape) * size))
    array: NDArray[Any] = numpy.frombuffer(data, dtype).reshape(elements.shape + inner)
    return (array.astype("<u4") << 16).view("<f4") if name == "bfloat16" else array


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
