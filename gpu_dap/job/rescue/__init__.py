"""Lets an attached program outlive a debugger that is killed."""
