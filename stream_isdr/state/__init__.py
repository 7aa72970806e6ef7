"""Saved state: its format, and the directory that holds it for files and pipes."""
