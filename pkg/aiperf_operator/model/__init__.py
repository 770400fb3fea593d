"""A run and what is asked of it, as every other package sees them. No I/O.

The figures themselves are `aiperf_runner.measure.figures`, since the pod works them out.
"""
