"""Whether a stack that has come through SYCL's runtime is that of the launch's submission. No I/O."""

from __future__ import annotations

import re

from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame

_SUBMITTING = re.compile(r"sycl::.*(?:handler::finalize|submit)")


def as_submitted(stack: list[Frame]) -> list[Frame]:
    """SYCL enqueues a launch that had to wait from wherever the obstacle goes, which isn't where it was submitted."""
    is_sycl = any(frame.library_name.startswith("libur_") for frame in stack)
    if is_sycl and not any(_SUBMITTING.search(frame.function) for frame in stack):
        raise UserError("SYCL held it back until the host had let go of its data")
    return stack
