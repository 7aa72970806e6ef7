"""Encoders of single fields and of whole records."""
