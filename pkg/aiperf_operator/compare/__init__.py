"""How benchmarks differ.

sides, comparison      the trials of A and of B, and every figure of one against the other
contenders, ranking    any number of servers, settings or runs, in order and with ties
"""
