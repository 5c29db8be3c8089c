"""Defaults that help texts show. This module imports nothing, so help appears at once."""

DEFAULT_MIN_SCORE = 0.5
DEFAULT_PORT = 8642
