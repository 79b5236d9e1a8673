"""A user's own pretty-printer, for gdb to load."""

import gdb


class Slab:
    def __init__(self, value):
        self._value = value

    def to_string(self):
        return f"Slab of {int(self._value['used'])}"

    def children(self):
        return ((f"[{index}]", self._value["base"][index]) for index in range(int(self._value["used"])))


gdb.pretty_printers.append(lambda value: Slab(value) if str(value.type.strip_typedefs()) == "Slab" else None)
