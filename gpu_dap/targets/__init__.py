"""What differs between debuggers and vendors, as parts that fit the protocols in `control`."""
