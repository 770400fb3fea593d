import aiohttp
import pytest
from tokenizers import Tokenizer

from hack.tools import smol_tokenizer
from test.utils.llama import MODEL, running_llama

# The first run downloads the server and the model.
pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def llama(run_logs):
    with running_llama(run_logs / "llama.log") as url:
        yield url


async def post(url, **body):
    async with aiohttp.request("POST", url, json=body, raise_for_status=True) as response:
        return await response.json()


async def test_the_converted_model_still_makes_sense(llama):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    answer = await post(
        llama + "/v1/chat/completions", model=MODEL, messages=question, temperature=0, max_tokens=16
    )
    assert "Paris" in answer["choices"][0]["message"]["content"]


async def test_the_server_and_the_engine_tokenize_alike(llama):
    text = "In 1599, naïve rivers didn't flow\n\n  uphill — 水."
    ours = Tokenizer.from_file(str(smol_tokenizer() / "tokenizer.json")).compile().encode(text).ids
    assert (await post(llama + "/tokenize", content=text))["tokens"] == ours
