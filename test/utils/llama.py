"""Starts llama.cpp on loopback, with SmolLM2-135M-Instruct. The first use downloads both."""

import urllib.error
import urllib.request
from contextlib import contextmanager

from controller_runtime.envtest import ManagedProcess, free_port
from hack.tools import smol_model, tool

MODEL = "smol"
SLOT_TOKENS = 1024


@contextmanager
def running_llama(log, *flags, slots=4):
    """Yields the server's address. The engine's tokenizer for it is `hack.tools.smol_tokenizer()`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        *(tool("llama-server"), "--model", smol_model(), "--alias", MODEL, "--port", str(port), "--metrics"),
        *("--parallel", str(slots), "--ctx-size", str(slots * SLOT_TOKENS), "--threads", "1"),
        *("--cache-ram", "0", *flags),
    ]
    with ManagedProcess(command, log=log, ready=lambda: _has_loaded(url)):
        yield url


def _has_loaded(url):
    try:
        with urllib.request.urlopen(url + "/health", timeout=5):
            return True
    except urllib.error.HTTPError as still_loading:
        still_loading.close()
        return False
    except OSError:
        return False
