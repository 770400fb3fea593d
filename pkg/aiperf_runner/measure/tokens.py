"""Makes a request's figures rest on the server's own token counts, and notes where ours disagree."""

from collections import Counter
from dataclasses import dataclass, field

from aiperf_runner.measure.requests import INPUT_TOKENS, ITL, LATENCY, OUTPUT_TOKENS, TTFT, Request

# No server makes a token in less. Chunks that are closer came in one piece.
SAME_MOMENT_MS = 0.1
# The share of an answer that may come with its first token before the time between tokens is a fiction.
MAX_FIRST_PIECE = 0.2
NEED_TOKEN_TIMINGS = (ITL, "output_token_throughput_per_user", "time_to_second_token", "decode_duration")
# What the engine itself allows an answer's length to be off by.
LENGTH_TOLERANCE, MAX_LENGTH_TOLERANCE = 0.05, 50


@dataclass(frozen=True, slots=True)
class Counts:
    """Of one request. None is what was not reported."""

    our_input: float | None  # by our tokenizer
    our_output: float | None
    server_input: float | None
    server_output: float | None
    hidden_reasoning: float  # tokens of `server_output` that the server says it made, and did not stream
    asked_output: float | None


@dataclass
class Disagreement:
    """Sums over the successful requests for which both sides had a count."""

    requests: int = 0
    untimed: int = 0
    too_short: int = 0
    too_long: int = 0
    our_input: float = 0
    server_input: float = 0
    our_output: float = 0
    server_output: float = 0  # without the hidden reasoning
    hidden_reasoning: float = 0
    not_streamed: float = 0  # tokens that the server counted and that nothing explains
    longest_prompt: float = 0
    shortened_to: Counter[float] = field(default_factory=Counter)  # the server's counts where they fell short

    def add(self, request: Request, counts: Counts) -> None:
        self.requests += 1
        self.untimed += is_untimed(request)
        if (asked := counts.asked_output) and (made := request.values.get(OUTPUT_TOKENS)) is not None:
            # One token is always allowed: servers differ in whether the end mark counts.
            tolerance = max(min(LENGTH_TOLERANCE * asked, MAX_LENGTH_TOLERANCE), 1)
            self.too_short += made < asked - tolerance
            self.too_long += made > asked + tolerance
        if counts.our_input and counts.server_input:
            self.our_input += counts.our_input
            self.server_input += counts.server_input
            self.longest_prompt = max(self.longest_prompt, counts.server_input)
            if counts.server_input < 0.9 * counts.our_input - 8:
                self.shortened_to[counts.server_input] += 1
        if counts.our_output and counts.server_output:
            streamed = counts.server_output - counts.hidden_reasoning
            self.our_output += counts.our_output
            self.server_output += streamed
            self.hidden_reasoning += counts.hidden_reasoning
            if request.chunk_gaps:
                self.not_streamed += max(
                    streamed - max(counts.our_output, len(request.chunk_gaps) + 1) - 2, 0
                )

    @property
    def truncated(self) -> int:
        """Prompts that the server cut. Another tokenizer gives scattered counts, for the answers too."""
        input_ratio = self.server_input / self.our_input if self.our_input else 1
        output_ratio = self.server_output / self.our_output if self.our_output else 1
        at_the_cap = self.shortened_to[self.longest_prompt]
        if input_ratio < 0.6 * min(output_ratio, 1):
            return self.shortened_to.total()
        is_cap = at_the_cap >= max(0.8 * self.shortened_to.total(), 2) and input_ratio < output_ratio
        return at_the_cap if is_cap else 0


def is_untimed(request: Request) -> bool:
    """Whether an answer that should have streamed came whole, or in a few large pieces."""
    if TTFT not in request.values or request.values.get(OUTPUT_TOKENS, 0) < 2:
        return False
    gaps = request.chunk_gaps
    with_the_first = next((at for at, gap in enumerate(gaps) if gap >= SAME_MOMENT_MS), len(gaps))
    if not gaps:  # two or three tokens may well share a chunk
        return request.values[OUTPUT_TOKENS] > 3 or request.values.get(LATENCY) == request.values[TTFT]
    return with_the_first > MAX_FIRST_PIECE * len(gaps)


def use_server_counts(request: Request, counts: Counts) -> None:
    values = request.values
    first, whole = values.get(TTFT), values.get(LATENCY)
    if counts.server_input and counts.server_input != counts.our_input:
        values[INPUT_TOKENS] = counts.server_input
        if first:
            values["prefill_throughput_per_user"] = 1000 * counts.server_input / first
    if counts.server_output and (counts.server_output != counts.our_output or counts.hidden_reasoning):
        values[OUTPUT_TOKENS] = counts.server_output
        if whole:
            values["e2e_output_token_throughput"] = 1000 * counts.server_output / whole
        values.pop(ITL, None)
        values.pop("output_token_throughput_per_user", None)
        if (
            first
            and whole
            and whole > first
            and (gaps := counts.server_output - counts.hidden_reasoning - 1) > 0
        ):
            values[ITL] = (whole - first) / gaps
            values["output_token_throughput_per_user"] = 1000 / values[ITL]
    if is_untimed(request):
        for tag in NEED_TOKEN_TIMINGS:
            values.pop(tag, None)
