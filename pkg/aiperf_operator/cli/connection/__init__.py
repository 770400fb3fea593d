"""Reaching the cluster and its results service from a user's machine."""
