"""A plugin that runs inside the engine's workers, around each request. `link.py` is the runner's end."""
