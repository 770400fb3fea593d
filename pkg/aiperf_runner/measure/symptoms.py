"""What the pod saw that could make a run's figures mislead. The operator decides which of these matter."""

import re
from dataclasses import asdict, dataclass

from aiperf_runner.measure.figures import Json


@dataclass(frozen=True)
class Symptoms:
    """Shares run from 0 to 1, and 0 always means that nothing was seen."""

    repeated: float = 0  # share of the prompts
    cache_hits: float = 0  # share of the prompt tokens
    throttled: float = 0  # share of the time, in the worst-off pod
    start_lag_ms: float = 0
    rate_shortfall: float = 0
    length_missed: float = 0  # share of the answers
    # The longest stretch in every second of which most of the requests that ended failed.
    outage_at: float = 0
    outage_seconds: float = 0
    outage_failures: float = 0

    def to_json(self) -> Json:
        return {name: round(value, 3) for name, value in asdict(self).items() if value}

    @staticmethod
    def from_json(data: Json) -> "Symptoms":
        """A pod of the first release writes camelCase, and one of a later release may write more."""
        given = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in data.items()}
        return Symptoms(**{name: float(given[name]) for name in asdict(Symptoms()) if name in given})
