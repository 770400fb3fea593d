"""The one dimension of a capacity search. A load's position is its logarithm, so distances are shares."""

import math
from dataclasses import dataclass

from aiperf_operator.api.sweep_block import SearchDimension


@dataclass(frozen=True)
class Axis:
    lo: float
    hi: float
    is_whole: bool
    shift: float  # added before the logarithm is taken, for a range that reaches 0 or below

    @staticmethod
    def of(dimension: SearchDimension) -> "Axis":
        is_whole = dimension.kind == "int"
        lo = math.ceil(dimension.lo) if is_whole else dimension.lo
        hi = math.floor(dimension.hi) if is_whole else dimension.hi
        return Axis(lo, hi, is_whole, 0 if lo > 0 else (1 if is_whole else (hi - lo) / 64) - lo)

    def position(self, load: float) -> float:
        return math.log(load + self.shift)

    def below(self, position: float) -> float:
        """The highest load that can be run at or below a position, or else the lowest of all."""
        load = math.exp(position) - self.shift
        if self.is_whole:
            load = math.floor(load + 1e-9)
        else:  # a user reads it, and runs it again
            digits = 3 - math.floor(math.log10(min(math.exp(position), self.hi - self.lo) or 1))
            load = round(load, digits)
        return min(max(load, self.lo), self.hi)

    def above(self, position: float) -> float:
        load = self.below(position)
        return min(load + 1, self.hi) if self.is_whole and self.position(load) < position - 1e-9 else load

    def nearest(self, position: float) -> float:
        return min(
            self.below(position), self.above(position), key=lambda load: abs(self.position(load) - position)
        )

    def reach(self, load: float, share: float) -> float:
        """The highest load that `load` is within this share of, and at least the next one."""
        reached = self.below(self.position(load) - math.log(1 - share))
        return min(max(reached, load + 1), self.hi) if self.is_whole else reached
