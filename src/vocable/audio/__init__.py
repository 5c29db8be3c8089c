"""Finding and decoding recordings."""
