"""The command line. Each verb is a thin call of the public API."""
