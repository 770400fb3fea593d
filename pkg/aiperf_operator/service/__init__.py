"""The results service: its HTTP routes and their access checks, and the manager's client for it."""
