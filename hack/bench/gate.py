"""How often the regression gate cries wolf, and how often it catches a 10% slowdown, by simulation.

Twelve independent metrics, each with a minChange of 5%. Noise is normal, as a share of the true value.
"""

import random
from collections import Counter
from collections.abc import Callable

from aiperf_operator.analysis.gate import INCONCLUSIVE, REGRESSION, judge_samples
from aiperf_operator.api.baseline import Baseline, GatedMetric, Measurement
from aiperf_runner.measure.compute import STRETCHES

ROUNDS = 2000
METRICS = [GatedMetric(metric_tag=f"metric_{number}", better="lower") for number in range(12)]
SETTINGS = Baseline(metrics=METRICS, run="baseline")
Sampler = Callable[[random.Random, float], list[float]]


def trials(count: int, noise: float) -> Sampler:
    return lambda chance, mean: [chance.gauss(mean, noise * mean) for _ in range(count)]


def single_job(within: float, between: float) -> Sampler:
    """Its stretches share a level that varies from run to run, which they cannot reveal."""
    return lambda chance, mean: trials(STRETCHES, within)(chance, chance.gauss(mean, between * mean))


def verdicts(sample: Sampler, slowed: int, variation: str, rounds: int = ROUNDS) -> dict[str, float]:
    """The share of each verdict when the first `slowed` metrics are 10% worse. A job has no `variation`."""
    chance = random.Random(0)

    def run(worse: int) -> Measurement:
        samples = {each.name: sample(chance, 110 if n < worse else 100) for n, each in enumerate(METRICS)}
        return Measurement(name="run", spec={}, samples={variation: samples})

    counts = Counter(judge_samples(run(0), run(slowed), SETTINGS).verdict for _ in range(rounds))
    return {verdict: counts[verdict] / rounds for verdict in (REGRESSION, INCONCLUSIVE)}


def main() -> None:
    cases = {
        f"{count} trials, {noise:.0%} noise": trials(count, noise)
        for count in (3, 5, 10)
        for noise in (0.01, 0.02, 0.05)
    }
    cases |= {
        f"One job, 2% noise within it, {noise:.0%} between runs": single_job(0.02, noise)
        for noise in (0.01, 0.02, 0.05)
    }
    print(
        "| | Unchanged: false alarm | Unchanged: inconclusive | One metric 10% worse: "
        "caught | Passed | All 10% worse: caught |"
    )
    print("|---|---|---|---|---|---|")
    for title, sample in cases.items():
        same, one, every = (
            verdicts(sample, slowed, "base" if "trials" in title else "") for slowed in (0, 1, len(METRICS))
        )
        shares = (
            same[REGRESSION],
            same[INCONCLUSIVE],
            one[REGRESSION],
            abs(1 - sum(one.values())),
            every[REGRESSION],
        )
        print(f"| {title} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
