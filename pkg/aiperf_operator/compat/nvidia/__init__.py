"""All that exists only for NVIDIA's client, and for what NVIDIA's operator left behind."""
