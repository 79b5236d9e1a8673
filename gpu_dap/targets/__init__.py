"""What differs between debuggers and vendors, behind `base.Target`."""
