"""One debugger process, spoken to over GDB/MI."""
