"""A server's command line shows its settings and never its credentials."""

import json
import shlex
import string

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from aiperf_operator.model.server import Server, flags_of
from aiperf_operator.server.command import command_line

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

MARK = "Zq7"  # in every drawn secret, so that a piece of one is found too
_text = st.text(string.ascii_letters + string.digits + "-_./+=!@:&; '\"#$", max_size=8)
secrets = st.builds(lambda before, after: f"{before}{MARK}{after}{MARK}", _text, _text)
secret_flags = st.sampled_from(
    [
        *("--api-key", "--api_key", "--admin-api-key", "--hf-token", "-hft", "--apiKey", "--password"),
        *("--ssl-keyfile-password", "--auth", "--s3.secret-access-key", "--api-tokens", "--header"),
    ]
)
secret_variables = st.sampled_from(["HF_TOKEN", "VLLM_API_KEY", "LLAMA_API_KEY", "LLAMA_ARG_API_KEY", "ANY"])


@st.composite
def hiding_places(draw):
    """Words of a command, and variables, with a secret among them."""
    secret, flag, name = draw(secrets), draw(secret_flags), draw(secret_variables)
    in_url = secret.translate(str.maketrans("", "", " '\""))
    return draw(
        st.sampled_from(
            [
                ([flag, secret], {}),
                ([f"{flag}={secret}"], {}),
                ([flag, "first", f"x{secret}"], {}),
                (["--config", json.dumps({"draft": [{"hf_token": secret}]})], {}),
                (["--config", f"{{api_key: {secret}}}"], {}),
                (["--extra", f"a=1,password={secret}"], {}),
                (["--extra", f"--port 1 {flag} {secret}"], {}),
                (["--send", f"Authorization: Bearer {secret}"], {}),
                (["--store", f"redis://user:{in_url}@cache:6379/0"], {}),
                (["--weights", f"https://bucket/model?X-Amz-Whatever={in_url}"], {}),
                (["--unknown", f"hf_{MARK}{'a' * 30}"], {}),
                ([], {name: secret}),
                ([flag, "$(VLLM_OTHER)"], {"VLLM_OTHER": secret}),
                (["--note", "$(HF_TOKEN)"], {"HF_TOKEN": secret}),
                ([], {"VLLM_CACHE_URL": f"https://me:{in_url}@cache"}),
            ]
        )
    )


def container(words, env, form, elsewhere):
    words = ["vllm", "serve", "--max-num-batched-tokens", "8192", *words, "--max-num-seqs=64"]
    variables = [{"name": name, "value": value} for name, value in env.items()]
    quoted = shlex.quote(elsewhere)
    script = (
        f"# log in with {elsewhere}\nexport WORD={quoted}; echo {quoted} > /key && "
        f"hf auth login {quoted} | tee log\nmysql -p{quoted} -h db\n"
        f"exec {shlex.join(words[:4])} \\\n  {shlex.join(words[4:])} 2>&1"
    )
    return {
        "args": {"args": words},
        "command": {"command": words[:5], "args": words[5:]},
        "shell": {"command": ["/bin/bash", "-ec"], "args": [script]},
        "shell in command": {"command": ["sh", "-c", script]},
        "entry point": {"args": ["-c", script]},
        "line for the entry point": {"args": [script]},
    }[form] | {"env": variables}


FORMS = ["args", "command", "shell", "shell in command", "entry point", "line for the entry point"]


@example((["--extra", f"a=1,password=x:@{MARK}"], {}), "args", "")
@example((["--weights", f"https://bucket/model?sign=x@{MARK}"], {}), "args", "")
@given(hiding_places(), st.sampled_from(FORMS), secrets)
def test_no_credential_shows_and_the_settings_do(place, form, elsewhere):
    line = command_line(container(*place, form, elsewhere))
    assert MARK not in repr(line)
    flags = flags_of(Server(command=line.command, args=line.args))
    assert (flags["--max-num-batched-tokens"], flags["--max-num-seqs"]) == ("8192", "64")


@given(st.lists(st.text(max_size=30), max_size=5), st.booleans())
def test_any_text_can_be_read(words, in_shell):
    line = command_line({"command": ["sh", "-c"] if in_shell else [], "args": words})
    assert bool(line.note) or len(line.command) == 2 * in_shell


@pytest.mark.parametrize(
    "words",
    [
        [
            "--prompt-token-ms=0.1",
            "--tokenizer",
            "/models/Meta-Llama-3.1-8B-Instruct",
            "--max_num_tokens",
            "8k",
        ],
        ["--revision", "0e9e39f249a16976918f6564b8830bc894c89659", "--chunked-prefill-size", "-1"],
        ["--speculative-config", '{"method": "ngram", "num_speculative_tokens": 5}', "-c", "4096"],
        ["--model", "hf://Qwen/Qwen3-8B", "--otlp-traces-endpoint", "http://collector:4317"],
    ],
)
def test_settings_that_only_sound_secret_are_kept(words):
    assert command_line({"args": words}).args == words


def test_variables_are_filled_in_and_only_an_engines_are_listed():
    env = {"SEQS": "32", "LLAMA_ARG_N_PARALLEL": "4", "LLAMA_API_KEY": "k", "TEAM": "search"}
    line = command_line(
        {
            "command": ["sh", "-c", "VLLM_USE_V1=1 vllm serve m --max-num-seqs $SEQS --port $(PORT)"],
            "env": [{"name": name, "value": value} for name, value in env.items()],
        }
    )
    assert line.args == ["vllm", "serve", "m", "--max-num-seqs", "32", "--port", "${PORT}"]
    assert line.env == {"LLAMA_ARG_N_PARALLEL": "4", "LLAMA_API_KEY": "<redacted>", "VLLM_USE_V1": "1"}


@pytest.mark.parametrize("args", [["-c", f"serve --api-key '{MARK}"], [MARK * 30_000], [MARK] * 3000])
def test_what_cannot_be_read_or_is_too_long_is_left_out_with_a_note(args):
    line = command_line({"command": ["sh"], "args": args})
    assert (line.args, "not kept" in line.note) == ([], True)
