"""What the plugin makes of answers and refusals, in each server's spelling."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_runner.causes import NO_SUCH_MODEL, TOO_LONG
from aiperf_runner.engine.plugin.answers import fault_in_body, fault_in_stream
from aiperf_runner.engine.plugin.lengths import Spellings

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]


def chunk(text="x", reason=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": reason}]}


TOKEN, DONE = chunk(), "[DONE]"
ROLE = {"choices": [{"delta": {"role": "assistant", "content": None}}]}
USAGE = {"choices": [], "usage": {"completion_tokens": 1}}
TGI_TOKEN = {"token": {"text": "x"}, "generated_text": None, "details": None}
RESPONSES_TOKEN = {"type": "response.output_text.delta", "delta": "x"}


def judge(events, asked=4):
    return fault_in_stream(
        [each if isinstance(each, str) else json.dumps(each) for each in events], [], asked
    )


@pytest.mark.parametrize(
    "error",
    [
        {"error": {"message": "engine died", "code": 500}},
        {"error": "engine died", "error_type": "generation"},
        {"object": "error", "message": "engine died"},
        {"type": "error", "error": {"type": "overloaded_error", "message": "engine died"}},
        {"type": "error", "message": "engine died"},
        {"type": "response.failed", "response": {"error": {"message": "engine died"}}},
        {"choices": [{"finish_reason": "error", "error": {"message": "engine died"}}]},
    ],
)
def test_an_error_object_fails_the_answer_wherever_it_comes(error):
    streams = [[error], [TOKEN, error, USAGE, DONE], [TOKEN, error, chunk(reason="stop"), DONE]]
    faults = [*map(judge, streams), fault_in_body(json.dumps(error), "application/json")]
    assert {(fault.kind, fault.message) for fault in faults} == {("ErrorInAnswer", "engine died")}


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([ROLE, TOKEN, TOKEN, TOKEN], "AnswerCut"),
        ([TOKEN, '{"choices": [{"del'], "AnswerCut"),
        ([TOKEN | {"usage": {"completion_tokens": 1}}], "AnswerCut"),
        ([{"choices": [{"text": "x"}]}], "AnswerCut"),
        ([RESPONSES_TOKEN], "AnswerCut"),
        ([{"type": "message_start"}, {"type": "content_block_delta"}], "AnswerCut"),
        ([TGI_TOKEN], "AnswerCut"),
        *(
            ([TOKEN, chunk("", each), USAGE, DONE], "ServerGaveUp")
            for each in ("abort", "timeout", "cancelled")
        ),
        *(
            ([chunk(reason=each)], None)
            for each in ("stop", "tool_calls", "content_filter", "repetition", "new")
        ),
        ([TOKEN, DONE], None),
        ([TOKEN, USAGE], None),
        ([TOKEN] * 4, None),
        ([TOKEN | {"error": None}, DONE], None),
        ([RESPONSES_TOKEN, {"type": "response.incomplete", "response": {"error": None}}], None),
        ([{"type": "content_block_delta"}, {"type": "message_stop"}], None),
        ([TGI_TOKEN, TGI_TOKEN | {"generated_text": "x", "details": {"finish_reason": "eos_token"}}], None),
        ([{"a protocol of": "its own"}, "plain text"], None),
    ],
)
def test_how_a_stream_ends(events, kind):
    assert getattr(judge(events), "kind", None) == kind


@given(st.text() | st.sampled_from(["error", '{"error": "x"}', '"finish_reason":"abort"', DONE]))
def test_what_the_model_says_is_never_a_fault(text):
    assert judge([chunk(text), chunk(text, "stop"), DONE]) is None
    assert fault_in_body(json.dumps(chunk(text, "stop")), "application/json") is None


def spellings(fields, prompt="", *, exact=True, either_field=True):
    body = json.dumps({"prompt": prompt, **fields}, separators=(",", ":")).encode()
    ways = Spellings(body, exact=exact, either_field=either_field)
    assert ways.body(ways.last) == body
    return [json.loads(ways.body(number)) for number in range(ways.last + 1)]


@given(st.text() | st.sampled_from(['"max_completion_tokens":5', '"ignore_eos":false', '"max_tokens":1']))
def test_a_prompt_is_never_edited(prompt):
    ways = spellings({"max_completion_tokens": 9}, prompt)
    assert ways[0] == {"prompt": prompt, "max_completion_tokens": 9, "max_tokens": 9, "ignore_eos": True}
    assert {way["prompt"] for way in ways} == {prompt}


@pytest.mark.parametrize(
    ("fields", "options", "added"),
    [
        ({}, {}, {}),  # with no limit, ignore_eos would fill the context
        ({"max_tokens": 9}, {}, {"ignore_eos": True}),
        ({"max_completion_tokens": 9, "max_tokens": 5}, {}, {"ignore_eos": True}),
        ({"max_completion_tokens": 9}, {"either_field": False}, {"ignore_eos": True}),
        ({"max_completion_tokens": 9}, {"exact": False}, {"max_tokens": 9}),
        ({"max_tokens": 9, "ignore_eos": False}, {}, {}),
        ({"max_tokens": 9, "nvext": {"ignore_eos": False}}, {}, {}),
        ({"max_tokens": 9, "min_tokens": 3}, {}, {}),
    ],
)
def test_what_the_user_set_wins(fields, options, added):
    assert spellings(fields, **options)[0] == {"prompt": "", **fields, **added}


@pytest.mark.parametrize(
    ("status", "message", "following"),
    [
        (400, "Unrecognized request argument supplied: ignore_eos", 1),
        (400, "Bad Request", 6),
        (500, "Internal Server Error", None),
        (400, "'max_tokens' is too large: 900. This model's maximum context length is 512 tokens", None),
    ],
)
def test_only_a_refusal_that_may_be_of_our_fields_is_sent_again(status, message, following):
    ways = Spellings(b'{"max_completion_tokens":9}', exact=True, either_field=True)
    assert (ways.after_refusal(0, status, message), ways.after_refusal(ways.last, status, message)) == (
        following,
        None,
    )


@pytest.mark.parametrize(
    ("message", "wording"),
    [
        ("This model's maximum context length is 512 tokens. However, you requested 900", TOO_LONG),
        ("The decoder prompt (length 900) is longer than the maximum model length of 512", TOO_LONG),
        ("Input length (900 tokens) exceeds the maximum allowed length (512 tokens)", TOO_LONG),
        ("The prompt length (900.0) should not exceed max_num_tokens (512)", TOO_LONG),
        ("request (900 tokens) exceeds the available context size (512 tokens)", TOO_LONG),
        ("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 512", TOO_LONG),
        ("prompt is too long: 900 tokens > 512 maximum", TOO_LONG),
        ("The model `x` does not exist.", NO_SUCH_MODEL),
        ('model "x" not found, try pulling it first', NO_SUCH_MODEL),
        ("Invalid model name passed in model=x", NO_SUCH_MODEL),
        ("context deadline exceeded", None),
        ("404 page not found", None),
    ],
)
def test_each_servers_wording_is_recognised(message, wording):
    assert next((each for each in (TOO_LONG, NO_SUCH_MODEL) if each.search(message)), None) is wording
