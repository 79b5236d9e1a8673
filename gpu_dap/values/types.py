"""Type names: as a person would write them, and as keys to the views."""

from __future__ import annotations

import functools
import re

from gpu_dap.model import names

_MODES = ("read", "write", "read_write", "discard_write", "discard_read_write", "atomic")
_TARGETS = (
    "device",
    "constant_buffer",
    "local",
    "image",
    "host_buffer",
    "host_image",
    "image_array",
    "host_task",
)
_DEFAULT_ARGUMENT = re.compile(
    r"(?:(?:cuda::)?std::(?:allocator|char_traits|less|default_delete|hash|equal_to|default_accessor)|thrust::device_allocator|sycl::(?:detail::)?aligned_allocator"
    r"|sycl::ext::oneapi::accessor_property_list)<.*|void|\(sycl::access::placeholder\)0|18446744073709551615\w*"
)
_DECORATED = re.compile(
    r"((?:const |volatile |struct |class )*)(.*?)((?:\s*(?:\*|&|const\b|volatile\b|restrict\b|\[\d*\]))*)"
)


def enumerator(argument: str) -> str:
    argument = names.tidy(argument)
    for pattern, first, words in (
        (r"\(sycl::access::mode\)(\d+)", 1024, _MODES),
        (r"\(sycl::access::target\)(\d+)", 2014, _TARGETS),
    ):
        if (match := re.fullmatch(pattern, argument)) and 0 <= int(match[1]) - first < len(words):
            return words[int(match[1]) - first]
    return re.sub(r"^sycl::access::(?:mode|target)::", "", argument)


@functools.lru_cache(maxsize=4096)
def short(type_name: str) -> str:
    """Without version namespaces, default arguments and numbers for enumerators."""
    match = _DECORATED.fullmatch(names.tidy(type_name))
    if not match or "<" not in type_name:
        return names.tidy(type_name)
    name, arguments = names.template(match[2])
    if name.startswith(("std::", "cuda::std::", "sycl::", "thrust::")):
        while len(arguments) > 1 and (
            _DEFAULT_ARGUMENT.fullmatch(arguments[-1]) or (name, arguments[-1]) == ("sycl::item", "true")
        ):
            arguments.pop()
    core = f"{name}<{', '.join(short(enumerator(argument)) for argument in arguments)}>" if arguments else name
    return f"{match[1]}{'std::string' if core == 'std::basic_string<char>' else core}{match[3]}"


@functools.lru_cache(maxsize=4096)
def value_type(type_name: str) -> str:
    """Without the qualifiers, and without the reference if it is one."""
    return re.sub(
        r"^(?:(?:const|volatile|struct|class|union) )+|(?:\s*(?:&|\bconst|\bvolatile|\brestrict))+$",
        "",
        type_name,
    )


def defined_as(ptype_output: str) -> str:
    """The type behind any typedefs, from the first line that `ptype` prints."""
    head = re.sub(r"^type = (?:/\* real type = .* \*/\n)?", "", ptype_output).partition("\n")[0]
    tail = ptype_output.rstrip().rpartition("}")[2] if head.endswith("{") else ""
    return re.sub(r" (?:\[with .*|: (?:public|private|protected) .*|\{.*)$", "", head) + tail


def is_character(type_name: str) -> bool:
    return bool(re.fullmatch(r"(?:const |volatile )*char", type_name.strip()))


def is_c_struct(type_name: str) -> bool:
    """Only C spells out `struct`, and it has no typedef in between and no library that we have a view of."""
    return bool(re.fullmatch(r"(?:const |volatile )*(?:struct|union) \w+", type_name))
