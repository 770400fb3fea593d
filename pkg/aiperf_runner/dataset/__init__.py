"""Reads datasets as people have them, and rewrites them as the engine wants them.

The command line checks a local file with the same code before it uploads it.
"""
