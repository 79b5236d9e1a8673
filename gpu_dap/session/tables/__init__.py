"""A trace that is kept as a table. These import NumPy, so nothing imports them before the first row."""
