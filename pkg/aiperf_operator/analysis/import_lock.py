"""NumPy, SciPy and Optuna are imported where they are used, and under this lock.

Sweeps plan in several threads. Two that enter such a package's import cycles from different ends would each
be handed a half-initialized module.
"""

import threading

IMPORTING = threading.Lock()
