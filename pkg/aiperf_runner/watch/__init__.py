"""Watches the server while the load runs: its own metrics, and its GPUs."""
