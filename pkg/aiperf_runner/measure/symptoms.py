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
    worker_lag_ms: float = 0  # how late the worst-off worker got to its work, on average
    unchecked: float = 0  # 1 if the plugin that checks answers did not fit the engine
    over_context: float = 0  # requests that the server refused as too long
    restarted_at: float = 0  # seconds into the run at which the server went away or began anew
    rate_shortfall: float = 0
    length_missed: float = 0  # share of the answers
    too_long: float = 0  # the part of that share which ran past the asked length
    untimed: float = 0  # share of the answers that came whole, though they should have streamed
    input_ratio: float = 0  # the server's token count over ours, where it gives one
    output_ratio: float = 0
    truncated: float = 0  # share of the prompts
    hidden_reasoning: float = 0  # share of the output tokens: reported as reasoning, and not streamed
    not_streamed: float = 0  # share of the output tokens: counted by the server, and unaccounted for
    # If a phase was too short to settle: the requests that the start and the drain take, and one turn's.
    unsteady_requests: float = 0
    turn_requests: float = 0
    convoy_seconds: float = 0  # between waves of users who still move as one
    backlog: float = 0  # requests that waited at the end, if their queue never stopped growing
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
