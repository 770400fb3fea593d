"""What a run's figures mean: the judge, findings, statistics and the regression gate. No I/O."""
