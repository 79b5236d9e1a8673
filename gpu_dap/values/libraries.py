"""The libraries whose types are shown as what they hold."""

from __future__ import annotations

import re

from gpu_dap.model import names
from gpu_dap.values import small_floats, standard, sycl, tensors
from gpu_dap.values.views import VIEWS, Show

# Importing these registers their views.
_LIBRARIES = (small_floats, standard, sycl, tensors)
# libcu++ has the standard's types, and PyTorch has moved its accessors from one namespace to another.
_NAMESPACE = re.compile(r"^cuda::(?=std::)|^(?:at|torch)::(?:\w+::)*")
_MEMBERS = {
    "std::": r" _M_\w+|__b_N?St",
    "cuda::std::": r" __(?!b_)\w+_(?:\[\d+\])?;|__b_N4cuda3std",
    "Kokkos::": r" m_map;|__b_N6Kokkos",
}


def view_of(type_name: str) -> Show | None:
    if re.match(r"(?:\w+ )*array\(.*, \d+d, \w\)", type_name):
        return VIEWS[tensors.NUMBA_ARRAY]
    return VIEWS.get(_NAMESPACE.sub("", names.tidy(names.template(type_name)[0])))


def qualified(type_name: str, definition: str) -> str:
    """nvcc describes a kernel's types without their namespaces. A library's are known by their members' names."""
    name = names.template(type_name)[0]
    spaces = (space for space, members in _MEMBERS.items() if re.search(members, definition))
    return next((space + type_name for space in spaces if "::" not in name and view_of(space + name)), type_name)
