"""Plain data and logic, with no I/O."""
