"""Tuning on drawn servers, in virtual time."""
