"""The parts of the `search` benchmark: servers whose capacity is known, and each contestant's way to it."""
