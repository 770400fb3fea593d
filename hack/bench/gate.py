"""How often the regression gate cries wolf, and how soon it catches a change, by simulation.

Noise is normal, as a share of the true value, and each metric has its own. The gate has its default settings.
"""

import argparse
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from aiperf_operator.analysis.gate.series import Series
from aiperf_operator.analysis.gate.verdict import INCONCLUSIVE, PASS, REGRESSION, Judgement, judge_samples
from aiperf_operator.api.baseline import Baseline, GatedMetric, Measurement, PastRun
from aiperf_runner.measure.compute import STRETCHES

NOISES = (0.01, 0.02, 0.05, 0.08)
NOISE_WITHIN_A_JOB = 0.02
Sampler = Callable[[random.Random, float], list[float]]


def gate_on(metrics: int) -> Baseline:
    gated = [GatedMetric(metric_tag=f"metric_{number}", better="lower") for number in range(metrics)]
    return Baseline(metrics=gated, run="baseline")


def trials(count: int, noise: float) -> Sampler:
    return lambda chance, mean: [chance.gauss(mean, noise * mean) for _ in range(count)]


def single_job(noise: float) -> Sampler:
    """Its stretches share a level that varies from run to run, which they cannot reveal."""

    def sample(chance: random.Random, mean: float) -> list[float]:
        level, parts = chance.gauss(mean, noise * mean), trials(STRETCHES, NOISE_WITHIN_A_JOB)(chance, 1)
        return [level * part / statistics.fmean(parts) for part in parts]

    return sample


def against_one_run(sample: Sampler, slowed: int, variation: str, rounds: int, seed: int) -> Counter[str]:
    """The verdicts when the first `slowed` of twelve metrics are 10% worse. A job has no `variation`."""
    chance, settings = random.Random(seed), gate_on(12)

    def run(worse: int) -> Measurement:
        metrics = enumerate(settings.metrics)
        samples = {each.name: sample(chance, 110 if n < worse else 100) for n, each in metrics}
        return Measurement(name="run", spec={}, samples={variation: samples})

    return Counter(
        judge_samples(run(0), Series([], run(slowed), joins=False), settings).verdict for _ in range(rounds)
    )


@dataclass
class Nightly:
    """A job that runs each night. Only its first metric ever changes."""

    chance: random.Random
    noise: float
    settings: Baseline
    past: list[PastRun] = field(default_factory=list)
    baseline: Measurement | None = None

    def night(self, worse_by: float = 0) -> Judgement:
        sample = single_job(self.noise)
        samples = {
            metric.name: sample(self.chance, 100 * (1 + worse_by) if number == 0 else 100)
            for number, metric in enumerate(self.settings.metrics)
        }
        run = Measurement(name=f"night-{len(self.past)}", spec={}, samples={"": samples})
        judgement = Judgement(PASS, "")
        if self.baseline:
            judgement = judge_samples(self.baseline, Series(self.past, run, joins=True), self.settings)
        if judgement.verdict == PASS:
            self.baseline = run
        figures = {"": {name: statistics.fmean(values) for name, values in samples.items()}}
        self.past.append(PastRun(name=run.name, figures=figures, alarmed=judgement.verdict == REGRESSION))
        return judgement

    def alarms(self, changes: list[float]) -> Iterator[bool]:
        """On a copy, so that one history serves several futures."""
        copy = Nightly(self.chance, self.noise, self.settings, list(self.past), self.baseline)
        return (copy.night(worse_by).verdict == REGRESSION for worse_by in changes)


@dataclass(frozen=True)
class SeriesRates:
    false_alarms: float  # of all nights
    step_caught: float
    drift_caught: float


def in_a_series(noise: float, metrics: int, nights: int, rounds: int, seed: int) -> SeriesRates:
    """After the quiet nights: a step of three deviations for two, or a drift of 1% a night up to 14%."""
    chance, false_alarms, steps, drifts = random.Random(seed), 0, 0, 0
    for _ in range(rounds):
        job = Nightly(chance, noise, gate_on(metrics))
        false_alarms += sum(job.night().verdict == REGRESSION for _ in range(nights))
        steps += any(job.alarms([3 * noise] * 2))
        drifts += any(job.alarms([night / 100 for night in range(1, 15)]))
    return SeriesRates(false_alarms / rounds / (nights - 1), steps / rounds, drifts / rounds)


def print_series(rounds: int, seed: int) -> None:
    print("| Metrics | Nights before | Noise | Nights with a false alarm | Step caught | Drift caught |")
    print("|--:|--:|--:|--:|--:|--:|")
    for metrics, nights in ((1, 10), (1, 30), (3, 30)):
        for number, noise in enumerate(NOISES):
            rates = in_a_series(noise, metrics, nights, rounds, seed + number)
            shares = f"{rates.false_alarms:.1%} | {rates.step_caught:.0%} | {rates.drift_caught:.0%}"
            print(f"| {metrics} | {nights} | {noise:.0%} | {shares} |", flush=True)


def print_pairs(rounds: int, seed: int) -> None:
    cases = {
        f"{count} trials, {noise:.0%} noise": (trials(count, noise), "base")
        for count in (3, 5, 10)
        for noise in (0.02, 0.05)
    }
    cases |= {f"One job, {noise:.0%} noise": (single_job(noise), "") for noise in (0.01, 0.05, 0.08)}
    print("| | Unchanged: false alarm | Inconclusive | One metric 10% worse: caught | Passed |")
    print("|---|--:|--:|--:|--:|")
    for title, (sample, variation) in cases.items():
        same, slowed = (against_one_run(sample, worse, variation, rounds, seed) for worse in (0, 1))
        counts = (same[REGRESSION], same[INCONCLUSIVE], slowed[REGRESSION], slowed[PASS])
        print(f"| {title} | {' | '.join(f'{count / rounds:.1%}' for count in counts)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1000)
    flags = parser.parse_args()
    print_series(flags.rounds, flags.seed)
    print()
    print_pairs(flags.rounds, flags.seed)


if __name__ == "__main__":
    main()
