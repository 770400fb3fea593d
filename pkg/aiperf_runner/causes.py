"""Recognises why a request failed, in each server's words."""

import re

from aiperf_runner.measure.requests import Ending, Request

TOO_LONG = re.compile(
    r"context[ _](length|size|window)"  # vLLM, SGLang, OpenAI, llama.cpp, Ollama
    r"|maximum (model|allowed) length|max_model_len"  # vLLM, SGLang
    r"|exceeds? .{0,40}(max_seq_len|max_num_tokens|max_input_len|maximum input length)"  # TensorRT-LLM
    r"|`inputs` (tokens \+|must have less than)"  # Text Generation Inference
    r"|(prompt|input) is too (long|large)",  # Anthropic, llama.cpp
    re.IGNORECASE,
)
NO_SUCH_MODEL = re.compile(
    r"model\b.{0,200}(not found|not exist|not served)|model_not_found|(invalid|unknown) model", re.IGNORECASE
)
# The engine's names for a connection that was closed under a request, and for one that was never made.
DROPPED = ("ServerDisconnectedError", "ClientOSError", "ClientConnectionResetError", "ConnectionResetError")
REFUSED = ("ClientConnectorError", "ClientConnectorDNSError")
LOST_IN_A_ROW = 3

_FIXES = {
    TOO_LONG: "too long for the server's context: lower isl or osl, or raise its limit",
    NO_SUCH_MODEL: "the server has no such model: use a name that its /v1/models lists",
}


def explained(message: str) -> str:
    """The cause and the fix go first, as the server's words may be cut for room."""
    fix = next((fix for wording, fix in _FIXES.items() if wording.search(message)), None)
    return f"{fix}; it said: {message}" if fix else message


class Causes:
    """Follows the measured requests, in the order of their records."""

    def __init__(self) -> None:
        self.over_context = 0
        self.went_away_at = 0.0  # when a server that had answered began to lose every connection
        self._answered = False
        self._lost: list[float] = []

    def add(self, request: Request) -> None:
        self.over_context += bool(TOO_LONG.search(request.error_message))
        if request.ending is Ending.SUCCEEDED:
            self._answered, self._lost = True, []
        elif request.error_kind.endswith(DROPPED + REFUSED) and self._answered and not self.went_away_at:
            self._lost.append(request.ended)
            if len(self._lost) == LOST_IN_A_ROW:
                self.went_away_at = min(self._lost)
