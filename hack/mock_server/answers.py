"""What a request's answer will hold, given the fault that applies to it."""

from dataclasses import replace

from hack.mock_server.faults import BREAKING, Fault, Kind
from hack.mock_server.protocol import OPENAI_FIELDS, Answer, Query, RefusedError
from hack.mock_server.tenant import Tenant

TEMPLATE_TOKEN = -1  # no tokenizer has it


def plan_answer(
    tenant: Tenant, query: Query, prompt: list[int], fault: Fault | None, *, number: int, chat: bool
) -> Answer:
    """Raises RefusedError for a request that the server would not take."""
    tokens = query.max_completion_tokens or query.max_tokens or tenant.settings.output_tokens
    match fault:
        case Fault(kind=Kind.REFUSES_UNKNOWN_FIELDS):
            if unknown := query.model_fields_set - (OPENAI_FIELDS - fault.fields):
                raise RefusedError(400, f"Extra inputs are not permitted: {', '.join(sorted(unknown))}")
        case Fault(kind=Kind.IGNORES_MAX_COMPLETION_TOKENS | Kind.OLLAMA):
            tokens = query.max_tokens or fault.tokens_or(50)
        case Fault(kind=Kind.CHAT_TEMPLATE):
            prompt = [TEMPLATE_TOKEN] * fault.tokens_or(30) + prompt
        case Fault(kind=Kind.TRUNCATES_PROMPT):
            prompt = prompt[max(0, len(prompt) - fault.tokens_or(len(prompt) // 2)) :]

    if len(prompt) + tokens > (context := tenant.settings.context_tokens):
        raise RefusedError(  # in vLLM's words, which the runner must recognise
            400,
            f"This model's maximum context length is {context} tokens. However, you requested "
            f"{len(prompt) + tokens} tokens ({len(prompt)} in the messages, {tokens} in the completion). "
            "Please reduce the length of the messages or completion.",
        )
    answer = Answer(number, chat, query.model, len(prompt), tenant.use_cache(prompt), tokens)
    return _spoil(answer, query, fault) if fault else answer


def finished_reason(answer: Answer, fault: Fault | None) -> str:
    """How the server's own metrics count the answer."""
    if fault and fault.kind in BREAKING:
        return "abort" if fault.kind is Kind.GIVES_UP else "error"
    return "length" if answer.finish_reason == "length" else "stop"


def _spoil(answer: Answer, query: Query, fault: Fault) -> Answer:
    half = answer.tokens // 2
    match fault.kind:
        case kind if kind in BREAKING:
            reason = fault.finish_reason if kind is Kind.GIVES_UP else None
            return replace(answer, tokens=min(fault.tokens_or(3), answer.tokens - 1), finish_reason=reason)
        case Kind.ODD_FINISH:
            return replace(answer, finish_reason=fault.finish_reason)
        case Kind.DOUBLE_TEXT:
            return replace(answer, words_per_token=2)
        case Kind.NO_USAGE:
            return replace(answer, reports_usage=False)
        case Kind.HIDDEN_REASONING:
            return replace(answer, hidden_tokens=min(fault.tokens_or(half), answer.tokens))
        case Kind.STOPS_EARLY if not query.ignore_eos:
            tokens = max(fault.tokens_or(half), query.min_tokens, 1)
            return replace(answer, tokens=tokens, finish_reason="stop") if tokens < answer.tokens else answer
        case Kind.IGNORES_MAX_COMPLETION_TOKENS | Kind.OLLAMA if not query.max_tokens:
            return replace(answer, finish_reason="stop")
        case _:
            return answer
