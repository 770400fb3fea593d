"""From a run's requests to its figures. No I/O. The operator uses these types and functions too.

requests   one request, and a table of many
tokens     the server's token counts in place of ours
unfinished requests that were open at the end
window     which requests of a phase were sent in its steady state
convoy     users who still move as one in it
compute    the figures of a window
figures    those figures, as status, the ledger and the store carry them
symptoms   what could make them mislead
"""
