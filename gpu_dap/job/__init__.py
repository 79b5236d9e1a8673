"""The processes of a session: each put together from its parts, and all run as one."""
