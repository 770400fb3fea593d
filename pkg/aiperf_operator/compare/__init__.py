"""How two benchmarks differ: `sides` picks the trials of each, and `comparison` sets them side by side."""
