"""Continuous batching as vLLM does it. It has no clock: a driver, in real or virtual time, tells it the time.

A step costs O(1) and a request O(log n), however many sequences run: all that are decoding gain one token a
step, so each one's last step is known in advance and waits in a heap.
"""

from collections import deque
from dataclasses import dataclass
from heapq import heappop, heappush


@dataclass(frozen=True)
class Server:
    """What a step costs, and how much fits into one."""

    step_ms: float = 6
    sequence_ms: float = 0.04
    """Added to a step for each running sequence."""
    prompt_token_ms: float = 0.025
    """Added to a step for each prompt token in it."""
    max_num_seqs: int = 256
    max_num_batched_tokens: int = 8192
    kv_cache_tokens: int = 400_000

    def __post_init__(self) -> None:
        if min(self.step_ms, self.sequence_ms, self.prompt_token_ms) < 0:
            raise ValueError("a cost cannot be negative")
        if min(self.max_num_seqs, self.kv_cache_tokens) < 1:
            raise ValueError("max_num_seqs and kv_cache_tokens must be at least 1")
        if self.max_num_batched_tokens < self.max_num_seqs:
            raise ValueError(
                f"max_num_batched_tokens ({self.max_num_batched_tokens}) must be at least "
                f"max_num_seqs ({self.max_num_seqs})"
            )


@dataclass(slots=True, eq=False)
class Request:
    """One request. The scheduler fills in its times, in seconds on the driver's clock."""

    sent: float
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    """Prompt tokens that need no prefill."""
    number: int = 0
    """How many requests came before it."""
    admitted: float | None = None
    first_token: float = 0
    ended: float = 0
    # The scheduler's own bookkeeping.
    generated: int = 0
    """Tokens made before it last began to decode."""
    last_step: int | None = None
    """While it decodes, the step that makes its last token."""


@dataclass(slots=True)
class Step:
    seconds: float
    repeats: int
    """How many steps in a row would be exactly this one, unless a request arrives."""
    prefilled: list[Request]
    """The requests whose prompt this step completes."""


class Scheduler:
    """Call `begin_step`, let the step's time pass, then `end_step`. Between the two, only `add`."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.waiting: deque[Request] = deque()
        self.decoding: dict[Request, None] = {}
        """In order of admission."""
        self.kv_tokens = 0
        self.preemptions = 0
        self._prefilling: Request | None = None  # prompts are served in order, so at most one is half done
        self._prefill_left = 0
        self._steps = 0
        self._endings: list[tuple[int, int, Request]] = []
        self._added = 0

    @property
    def running(self) -> int:
        return len(self.decoding) + (self._prefilling is not None)

    def add(self, request: Request) -> None:
        tokens = request.input_tokens + request.output_tokens
        if tokens > self.server.kv_cache_tokens:
            raise ValueError(f"{tokens} tokens never fit into a KV cache of {self.server.kv_cache_tokens}")
        request.number = self._added
        self._added += 1
        self.waiting.append(request)

    def abort(self, request: Request) -> None:
        if request is self._prefilling or request in self.decoding:
            self._evict(request)
        elif request in self.waiting:
            self.waiting.remove(request)

    def generated(self, request: Request) -> int:
        """How many tokens the request has so far."""
        if request.last_step is None:
            return request.generated
        return request.output_tokens - (request.last_step - self._steps)

    def begin_step(self, now: float) -> Step | None:
        """Fills the next step, decodes first. None when there is nothing to do."""
        server, decoding = self.server, self.decoding
        while self.kv_tokens + len(decoding) > server.kv_cache_tokens:
            self._preempt_newest()
        decodes = sequences = len(decoding)
        budget = prompt_budget = server.max_num_batched_tokens - decodes
        prefilled = []
        while budget and (request := self._prefilling or self._admit(sequences, now)):
            sequences += 1
            chunk = min(budget, self._prefill_left)
            budget -= chunk
            self._prefill_left -= chunk
            if not self._prefill_left:
                prefilled.append(request)
                self._prefilling = None
        if not sequences:
            return None

        repeats = 1
        if sequences == decodes:
            endings = self._endings
            while endings[0][2].last_step != endings[0][0]:  # preempted or aborted since
                heappop(endings)
            repeats = min(endings[0][0] - self._steps, (server.kv_cache_tokens - self.kv_tokens) // decodes)
        prompt_tokens = prompt_budget - budget
        cost_ms = server.step_ms + server.sequence_ms * sequences + server.prompt_token_ms * prompt_tokens
        return Step(cost_ms / 1000, repeats, prefilled)

    def end_step(self, step: Step, now: float, repeats: int = 1) -> list[Request]:
        """Completes `repeats` of the step, the last of them at `now`, and returns the requests that ended."""
        endings = self._endings
        self._steps = steps = self._steps + repeats
        self.kv_tokens += len(self.decoding) * repeats
        for request in step.prefilled:  # the step that completes a prompt also makes a token
            if not request.generated:
                request.first_token = now
            request.last_step = last_step = steps + request.output_tokens - request.generated - 1
            self.decoding[request] = None
            heappush(endings, (last_step, request.number, request))
        ended = []
        while endings and endings[0][0] <= steps:
            last_step, _, request = heappop(endings)
            if request.last_step == last_step:
                self._evict(request)
                request.ended = now
                ended.append(request)
        return ended

    def _admit(self, sequences: int, now: float) -> Request | None:
        """Starts on the oldest waiting request, if the batch has a place and its whole prompt fits."""
        if not self.waiting or sequences >= self.server.max_num_seqs:
            return None
        request = self.waiting[0]
        context = request.input_tokens + request.generated
        if self.kv_tokens + len(self.decoding) + context > self.server.kv_cache_tokens:
            return None
        self.kv_tokens += context
        self._prefilling = self.waiting.popleft()
        self._prefill_left = max(1, context - request.cached_tokens)
        if request.admitted is None:
            request.admitted = now
        return request

    def _preempt_newest(self) -> None:
        """It keeps its tokens, and must compute them again along with its prompt."""
        request = self._prefilling or next(reversed(self.decoding))
        self._evict(request)
        self.waiting.appendleft(request)
        self.preemptions += 1

    def _evict(self, request: Request) -> None:
        if request is self._prefilling:
            self._prefilling = None
            self.kv_tokens -= request.input_tokens + request.generated
        else:
            del self.decoding[request]
            request.generated = self.generated(request)
            request.last_step = None
            self.kv_tokens -= request.input_tokens + request.generated - 1  # the newest token has no KV yet
