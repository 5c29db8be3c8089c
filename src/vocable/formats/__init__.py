"""Corpora, annotation files and result files."""
