"""The parts that debug host code in any gdb. Each vendor builds on them."""
