"""The libraries whose types are shown as what they hold."""

from __future__ import annotations

from gpu_dap.model import names
from gpu_dap.values import standard, sycl
from gpu_dap.values.views import VIEWS, Show

# Importing these registers their views.
_LIBRARIES = (standard, sycl)


def view_of(type_name: str) -> Show | None:
    return VIEWS.get(names.tidy(names.template(type_name)[0]))
