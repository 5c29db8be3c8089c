"""The one error that a user is meant to read."""


class VocableError(Exception):
    """Bad input or a missing piece. The message is one line, and names the cause or the remedy."""
