"""DAP framing and dispatch. Knows nothing of debuggers."""
