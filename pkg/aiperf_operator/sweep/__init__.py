"""What a sweep runs next and what its runs mean. Nothing here does I/O.

plan       spec -> variations, all validated      (expand, paths, scenario, checks, child)
ledger     the entries that record a sweep's history
progress   plan + entries -> the present state    (variation, front, early_stop)
schedule   the present state -> the next entries  (convergence, search, tune)
aggregate  the present state -> results           (export)
"""
