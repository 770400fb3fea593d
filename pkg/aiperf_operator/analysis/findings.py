"""What could make a run's figures mislead, each with what to change."""

from collections.abc import Iterator

from aiperf_operator.analysis.judge import too_few_samples
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.api.metrics import samples_needed
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.run import Run
from aiperf_runner.measure.figures import Figure
from aiperf_runner.measure.symptoms import Symptoms

MAX_REPEATED = 0.01
MAX_THROTTLED = 0.10
MAX_START_LAG_MS = 50
MAX_RATE_SHORTFALL = 0.05
MAX_LENGTH_MISSED = 0.10
MIN_OUTAGE_SECONDS, MIN_OUTAGE_FAILURES = 3, 5


def findings(run: Run, symptoms: Symptoms, thresholds: Thresholds) -> Iterator[Finding]:
    messages = {
        Flaw.PROMPTS_REPEATED: _prompts_repeated(symptoms),
        Flaw.GENERATOR_OVERLOADED: _generator_overloaded(symptoms),
        Flaw.OUTPUT_LENGTH_MISSED: _length_missed(symptoms),
        Flaw.TOO_FEW_SAMPLES: _too_few_samples(run, thresholds),
        Flaw.OUTAGE: _outage(symptoms) if run.summary.error_rate <= thresholds.max_error_rate else None,
    }
    return (Finding(flaw.value, message) for flaw, message in messages.items() if message)


def _prompts_repeated(seen: Symptoms) -> str | None:
    if seen.repeated <= MAX_REPEATED:
        return None
    hits = f", and the server read {seen.cache_hits:.0%} of prompt tokens from its cache"
    return (
        f"{seen.repeated:.0%} of the prompts had been sent before{hits if seen.cache_hits else ''}; "
        "unless reuse is what you measure, give the dataset more entries or set cacheBust"
    )


def _generator_overloaded(seen: Symptoms) -> str | None:
    evidence = []
    if seen.throttled > MAX_THROTTLED:
        evidence.append(f"hit its CPU limit in {seen.throttled:.0%} of the time")
    if seen.start_lag_ms > MAX_START_LAG_MS:
        evidence.append(f"sent requests {seen.start_lag_ms:.0f} ms late")
    if seen.rate_shortfall > MAX_RATE_SHORTFALL:
        evidence.append(f"fell {seen.rate_shortfall:.0%} short of the rate")
    advice = "give it more CPU in spec.resources, or more runtime.workers"
    return f"the load generator {' and '.join(evidence)}; {advice}" if evidence else None


def _length_missed(seen: Symptoms) -> str | None:
    if seen.length_missed <= MAX_LENGTH_MISSED:
        return None
    return (
        f"{seen.length_missed:.0%} of the answers missed the asked length; "
        "set endpoint.extra.ignore_eos or min_tokens, and check that the tokenizer is the model's"
    )


def _too_few_samples(run: Run, thresholds: Thresholds) -> str | None:
    figures = [Figure(each.metric_tag, each.stat) for _, each in thresholds.figures()]
    rarest = max(figures, key=lambda figure: samples_needed(figure.stat), default=None)
    return too_few_samples(rarest, run) if rarest else None


def _outage(seen: Symptoms) -> str | None:
    if seen.outage_seconds < MIN_OUTAGE_SECONDS or seen.outage_failures < MIN_OUTAGE_FAILURES:
        return None
    return (
        f"most requests failed for {seen.outage_seconds:.0f} s, "
        f"starting {seen.outage_at:.0f} s into the run, which the overall error rate hides; "
        "see the server's log for that time"
    )
