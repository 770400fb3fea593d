"""Which engine answers, from what each one's API says."""

import pytest

from aiperf_runner.identity import Identity

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


@pytest.mark.parametrize(
    ("owner", "routes", "told"),
    [
        ("vllm", {"/version": {"version": "0.11.0"}}, ("vllm", "0.11.0")),
        ("tensorrt_llm", {"/version": {"version": "1.1.0rc5"}}, ("tensorrt-llm", "1.1.0rc5")),
        ("sglang", {"/get_server_info": {"version": "0.5.3", "api_key": "k"}}, ("sglang", "0.5.3")),
        ("llamacpp", {"/props": {"build_info": "b6500-a7a98e0"}}, ("llama.cpp", "b6500-a7a98e0")),
        ("me", {"/api/version": {"version": "0.12.3"}}, ("ollama", "0.12.3")),
        ("me", {"/version": {"version": "2"}}, ("", "2")),
        ("vllm", {"/version": {"version": "<b>1</b>"}}, ("vllm", "")),
        ([], {"/version": [1], "/props": {"build_info": 3}}, ("", "")),
    ],
)
def test_engine_and_version(owner, routes, told):
    identity = Identity()
    identity.ask((routes | {"/v1/models": {"data": [{"id": "m", "owned_by": owner}]}}).get)
    assert (identity.engine, identity.version) == told
