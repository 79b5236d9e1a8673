"""One debugged process: its run state, its breakpoint sites, its steps and calls, and what it needs of a target."""
