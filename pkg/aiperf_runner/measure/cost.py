"""What a run's tokens and requests cost, from its throughputs and the server's price."""

from dataclasses import dataclass

from aiperf_runner.measure.figures import Metric, rounded

INPUT_COST = "cost_per_million_input_tokens"
OUTPUT_COST = "cost_per_million_output_tokens"
REQUEST_COST = "cost_per_thousand_requests"
COSTS = (INPUT_COST, OUTPUT_COST, REQUEST_COST)


@dataclass(frozen=True)
class Price:
    per_hour: float  # of the whole server
    currency: str
    # A fixed weight, and not the time before and after the first token: that time includes the queue, so an
    # overloaded server's output would look nearly free.
    output_token_weight: float

    def costs(self, requests: float | None, inputs: float | None, outputs: float | None) -> dict[str, Metric]:
        """Given what succeeded in a second. Failed requests take their time, and pay for none of it."""
        per_second, costs = self.per_hour / 3600, {}
        if inputs:  # embeddings have no output, but without the input's count nothing can be split
            per_input = per_second / (inputs + self.output_token_weight * (outputs or 0))
            costs[INPUT_COST] = self._metric(1e6 * per_input, "1M tokens")
            if outputs:
                costs[OUTPUT_COST] = self._metric(1e6 * per_input * self.output_token_weight, "1M tokens")
        if requests:
            costs[REQUEST_COST] = self._metric(1e3 * per_second / requests, "1k requests")
        return costs

    def _metric(self, amount: float, per: str) -> Metric:
        return Metric(f"{self.currency}/{per}", {"avg": rounded(amount)})
