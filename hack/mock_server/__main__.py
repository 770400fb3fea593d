"""Runs the mock inference server."""

import argparse
import json
from pathlib import Path

from aiohttp import web
from pydantic import ValidationError
from tokenizers import Tokenizer

from hack.mock_server.app import create_app
from hack.mock_server.scheduler import Server
from hack.mock_server.settings import BLOCK_TOKENS, Settings
from hack.tools import gpt2_tokenizer

SETTINGS_WITH_FLAGS = (*Server.__dataclass_fields__, "max_model_len", "api_key")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m hack.mock_server", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--tokenizer", type=Path, metavar="FOLDER", help="by default gpt2, downloaded once")
    parser.add_argument(
        "--settings",
        type=json.loads,
        default={},
        metavar="JSON",
        help=f"defaults for: {', '.join(Settings.model_fields)}",
    )
    flags = parser.add_argument_group("settings as flags", argument_default=argparse.SUPPRESS)
    for name in SETTINGS_WITH_FLAGS:
        flags.add_argument(
            f"--{name.replace('_', '-')}", f"--{name}", help=Settings.model_fields[name].description
        )
    flags.add_argument(
        "--num-gpu-blocks-override",
        dest="kv_cache_tokens",
        type=lambda blocks: int(blocks) * BLOCK_TOKENS,
        metavar="BLOCKS",
        help=f"The KV cache's size, in blocks of {BLOCK_TOKENS} tokens.",
    )
    flags.add_argument("--enable-prefix-caching", dest="prefix_cache", action=argparse.BooleanOptionalAction)
    flags.add_argument("--served-model-name", dest="models", nargs="+", metavar="NAME")
    return parser


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    from_flags = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    try:
        defaults = Settings.model_validate(arguments.settings | from_flags)
    except ValidationError as error:
        parser.error(str(error))
    tokenizer = Tokenizer.from_file(str((arguments.tokenizer or gpt2_tokenizer()) / "tokenizer.json"))
    web.run_app(
        create_app(defaults, tokenizer.compile()),
        host=arguments.host,
        port=arguments.port,
        access_log=None,
        backlog=4096,
        handler_cancellation=True,  # a request whose client has gone stops counting as in flight
        shutdown_timeout=0.1,
    )


if __name__ == "__main__":
    main()
