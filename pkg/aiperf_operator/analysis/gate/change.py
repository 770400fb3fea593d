"""How one gated figure has changed, and how surely."""

from dataclasses import dataclass

from aiperf_operator.api.baseline import GateChange, GatedMetric
from aiperf_operator.model.server import Server

LEVEL = 0.9  # of the intervals; each end is a one-sided 95% bound
# What is assumed of runs whose noise nobody knows. An alarm is then true on all but the noisiest servers.
WORST_NOISE = 0.08
MAY_BE_NOISE = "may be noise between runs"
TOO_NOISY = "is too noisy to tell; run more trials or more requests"


@dataclass(frozen=True)
class Onset:
    """Where in a series a worsening began."""

    run: str
    server_before: Server | None
    server: Server | None


@dataclass(frozen=True)
class Change:
    variation: str  # empty for a job
    metric: GatedMetric
    baseline: float | None = None
    current: float | None = None
    interval: tuple[float, float] | None = None  # of `relative`
    p_value: float = 1.0  # of so large a worsening by chance; 1 if it is too small to matter
    doubt: str = ""  # why it does not pass, even if it is no sure regression
    noise: float | None = None  # as the series has shown it
    blind_below: float | None = None  # while the noise is not known, the least worsening that is sure
    onset: Onset | None = None

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.variation, self.metric.metric_tag, self.metric.stat)))

    @property
    def relative(self) -> float | None:
        if not self.baseline or self.current is None:
            return None
        return (self.current - self.baseline) / abs(self.baseline)

    @property
    def worsening(self) -> float:
        return self.metric.worse_sign * (self.relative or 0)

    def status(self, verdict: str) -> GateChange:
        low, high = self.interval or (None, None)
        return GateChange(
            variation=self.variation[:256] or None,
            metric_tag=self.metric.metric_tag,
            stat=self.metric.stat,
            baseline=_rounded(self.baseline, 6),
            current=_rounded(self.current, 6),
            change=_rounded(self.relative, 4),
            low=_rounded(low, 4),
            high=_rounded(high, 4),
            noise=_rounded(self.noise, 4),
            verdict=verdict,
        )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
