"""Readers and writers for files."""
