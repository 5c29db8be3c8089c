"""The page for listening and reviewing, and its JSON API."""
