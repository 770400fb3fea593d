"""Stored runs: their format, and the volume or bucket that holds them."""
