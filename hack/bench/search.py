"""Our capacity search beside NVIDIA's, on drawn servers whose true capacity is known.

python -m hack.bench.search [--servers N] [--raced N] [--first-seed N] [--only concurrency|rate]
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hack.bench.capacity import ours, rivals
from hack.bench.capacity.cache import cached, drawn_case, typical_case
from hack.bench.capacity.cases import TYPICAL, Case, Kind, Result
from hack.tools import tool

GAPS = (5.9, 1.5)  # seconds from one run's end to the next one's start
OURS = "ours"
SIZES = ((3, 19), (20, 149), (150, 10_000))


@dataclass(frozen=True)
class Race:
    case: Case
    users: float  # that the server holds
    results: dict[str, Result]

    def error(self, who: str) -> float:
        return self.results[who].answer / self.case.truth - 1

    def better_planners_seconds(self, gap: float) -> float:
        return min(self.results[name].seconds(gap) for name in rivals.PLANNERS)

    def gain(self, who: str, gap: float) -> float:
        return self.better_planners_seconds(gap) / self.results[who].seconds(gap)


def race(
    name: str, case: Case, users: float, ask: Callable[[str, Case], Result], others: Sequence[str]
) -> Race:
    results = {OURS: ours.result_of(ours.run_search(case, ours.manifest(case)))}
    for rival in others:
        results[rival] = cached(f"{name}-{rival}", partial(ask, rival, case))
    return Race(case, users, results)


def row(label: str, races: Sequence[Race], who: str) -> list[str]:
    errors, results = [each.error(who) for each in races], [each.results[who] for each in races]
    intervals = [(each.case.truth, *found) for each in races if (found := each.results[who].interval)]
    gains = [""] * (len(GAPS) + 1)
    if raced := [each for each in races if len(each.results) > 1]:
        theirs = sum(each.better_planners_seconds(GAPS[0]) for each in raced)
        gains = [f"{statistics.median(each.gain(who, gap) for each in raced):.1f}" for gap in GAPS]
        gains.append(f"{theirs / sum(each.results[who].seconds(GAPS[0]) for each in raced):.1f}")
    return [
        label,
        str(len(races)),
        f"{statistics.fmean(abs(each) <= 0.05 for each in errors):.1%}",
        f"{statistics.fmean(each > 0.03 for each in errors):.1%}",
        f"{statistics.fmean(low <= truth <= high for truth, low, high in intervals):.1%}"
        if intervals
        else "",
        f"{statistics.fmean(each.pods for each in results):.1f}",
        f"{statistics.median(each.seconds(GAPS[0]) for each in results) / 60:.0f}",
        *gains,
    ]


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_drawn(kind: Kind, races: Sequence[Race]) -> None:
    groups = {
        f"{low} to {min(high, 2000):,} users": [r for r in races if low <= r.users <= high]
        for low, high in SIZES
    }
    for each in sorted(races, key=lambda each: (each.case.drawn.binding, each.case.drawn.scarce)):
        groups.setdefault(f"{each.case.drawn.binding}, {each.case.drawn.scarce}", []).append(each)
    print_table(
        [
            *(kind.capitalize(), "Servers", "Within 5%", "Over by 3%", "Interval holds", "Pods", "Minutes"),
            *(f"Gain, {gap} s gap" for gap in GAPS),
            "Gain in total",
        ],
        [row(who, [each for each in races if who in each.results], who) for who in races[0].results]
        + [row(f"ours: {label}", group, OURS) for label, group in groups.items() if group],
    )


def print_typical(races: Sequence[Race]) -> None:
    def cells(each: Race) -> list[str]:
        server, workload = each.case.drawn.server, each.case.drawn.workload
        results = each.results.values()
        return [
            f"{server.step_ms}, {server.sequence_ms}, {server.prompt_token_ms}",
            f"{workload.input_tokens}/{workload.output_tokens}",
            "/".join(f"{limit.ms:g}" for limit in each.case.drawn.limits),
            f"{each.case.truth:g}",
            *(f"{result.answer:g} in {result.seconds(GAPS[0]) / 60:.1f} min" for result in results),
        ]

    print_table(["Costs", "In/out", "TTFT/ITL", "True", *races[0].results], [cells(each) for each in races])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=10_000, help="tune on seeds below 1,000")
    parser.add_argument(
        "--raced", type=int, default=200, help="of them, those that NVIDIA's planners get too"
    )
    parser.add_argument("--only", type=Kind, choices=Kind)
    args = parser.parse_args()
    with rivals.engine(tool("aiperf").resolve().with_name("python")) as ask:
        typical = [typical_case(number, Kind.USERS) for number in range(len(TYPICAL))]
        everyone = (*rivals.PLANNERS, rivals.ADAPTIVE_SCALE)
        print_typical([race(f"typical-{case.seed}", case, case.truth, ask, everyone) for case in typical])
        for kind in [args.only] if args.only else Kind:
            races: list[Race] = []
            for seed in range(args.first_seed, args.first_seed + args.servers):
                case, users = drawn_case(seed, kind), drawn_case(seed, Kind.USERS).truth
                if case.truth:  # some servers keep their limits under no rate at all
                    others = rivals.PLANNERS if len(races) < args.raced else ()
                    races.append(race(f"{kind}-{seed}", case, users, ask, others))
            print_drawn(kind, races)


if __name__ == "__main__":
    main()
