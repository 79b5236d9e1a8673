class UserError(Exception):
    """A failure whose message is written for the user: the cause and, where there is one, the cure."""
