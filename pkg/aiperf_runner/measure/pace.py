"""How the time between tokens went with the other work that the server did meanwhile.

A step of a batching server costs a fixed part, a part for each sequence and a part for each prompt token.
The operator fits those three to these moments, which take no metric of the server's.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import covariance, fmean

from aiperf_runner.measure.requests import EDGE_GAPS, INPUT_TOKENS, OUTPUT_TOKENS, Ending, RequestTable

FEWEST_REQUESTS, MOST_REQUESTS = 8, 2000


@dataclass(frozen=True)
class Pace:
    """Of the `gap` between tokens, the `batch` that was decoding, and the `prompt` tokens read in a gap.

    They cover the whole phase, whose start and drain vary the batch. Each is in units of its steady mean.
    """

    observations: float  # that are about independent: requests that overlap meet the same slow moments
    least_batch: float
    batch_variance: float
    prompt_variance: float
    gap_variance: float
    batch_prompt: float  # covariances
    batch_gap: float
    prompt_gap: float


def find_pace(table: RequestTable, rows: Sequence[int], start: float, end: float) -> Pace | None:
    """None without enough streamed answers that were sent between `start` and `end`."""
    prompts, answers, answered_at = table.column(INPUT_TOKENS), table.column(OUTPUT_TOKENS), table.answered_at
    served = (row for row in rows if table.endings[row] in (Ending.SUCCEEDED, Ending.UNFINISHED))
    decoded = sorted((row for row in served if answered_at(row) < table.ended[row]), key=answered_at)
    timed = [
        row for row in table.ending_as(Ending.SUCCEEDED, decoded) if prompts[row] > 0 and answers[row] > 1
    ]
    timed = timed[:: len(timed) // MOST_REQUESTS + 1]
    inside = [start <= table.started[row] <= end for row in timed]
    if sum(inside) < FEWEST_REQUESTS:
        return None
    origin, usual = table.started[timed[0]], fmean(prompts[row] for row in timed)
    sent, lasts = (sorted(at[row] - origin for row in decoded) for at in (table.started, table.ended))
    firsts = [answered_at(row) - origin for row in decoded]
    first_sums, last_sums, prompt_sums = (
        list(itertools.accumulate(values, initial=0.0))
        for values in (
            firsts,
            lasts,
            (usual if math.isnan(prompts[row]) else prompts[row] for row in decoded),
        )
    )

    def decoding_seconds(until: float) -> float:
        begun, ended = bisect.bisect(firsts, until), bisect.bisect(lasts, until)
        return (begun - ended) * until - first_sums[begun] + last_sums[ended]

    def point(begin: float, until: float, gaps: float) -> tuple[float, float, float]:
        batch = (decoding_seconds(until) - decoding_seconds(begin)) / (until - begin)
        read = prompt_sums[bisect.bisect(firsts, until)] - prompt_sums[bisect.bisect(firsts, begin)]
        return batch, read / gaps, (until - begin) / gaps

    points, edges, moments = [], [], set()
    for row in timed:
        first, last = answered_at(row) - origin, table.ended[row] - origin
        points.append(point(first, last, answers[row] - 1))
        # An answer's first and last tokens show the smallest batches, and clearly so if no prompt was open.
        for begin, until in ((first, first + table.heads[row]), (last - table.tails[row], last)):
            if begin < until and bisect.bisect(sent, until) == bisect.bisect(firsts, begin):
                edges.append(point(begin, until, EDGE_GAPS))
                moments.add(begin)
    means = [fmean(itertools.compress(column, inside)) or 1 for column in zip(*points, strict=True)]
    batch, prompt, gap = (
        [value / mean for value in column]
        for column, mean in zip(zip(*points, *edges, strict=True), means, strict=True)
    )
    turns = lasts[-1] / fmean(table.ended[row] - answered_at(row) for row in timed)
    observations = min(2 * turns, len(points)) + len({at // (EDGE_GAPS * means[2]) for at in moments})
    pairs = ((batch, batch), (prompt, prompt), (gap, gap), (batch, prompt), (batch, gap), (prompt, gap))
    return Pace(observations, min(batch), *(covariance(*pair) for pair in pairs))
