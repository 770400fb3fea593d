"""The regression gate: whether a run is worse than before by more than noise, and by enough to matter."""
