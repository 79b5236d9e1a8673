"""A user's expression: parsed once into a tree, typed by C's rules, and lowered for a debugger. No I/O."""
