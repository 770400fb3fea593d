"""What `import` prints, and what `run` makes of a command."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from aiperf_operator.api.credentials import ENV_REFERENCE, env_items, is_credential_variable
from aiperf_operator.cli.importing.arguments import invalid
from aiperf_operator.cli.importing.commands import (
    TOOLS,
    Imported,
    from_script_file,
    from_words,
    from_workload,
)
from aiperf_operator.cli.manifest import Overrides, checked
from aiperf_operator.cli.output.display import say
from aiperf_operator.validate.config import name_stem
from aiperf_operator.validate.manifests import (
    MAX_FILE_BYTES,
    Document,
    ManifestError,
    is_config,
    parse_documents,
    read_bytes,
)
from aiperf_operator.validate.variables import from_secret

_STRUCTURED = re.compile(rb"^[\s{\"]*(kind|benchmark|endpoint)\"?\s*:", re.MULTILINE)


def to_run(words: list[str]) -> Document:
    imported = _of_command(words)
    if imported.lost:
        advice = "remove that from the command, or `import` it and edit the manifest"
        raise invalid("\n".join([*imported.lost, advice]))
    for note in imported.notes:
        say(f"note: {note}")
    return imported.config()


def manifests(words: list[str], overrides: Overrides) -> str:
    found = _of_file(words[0]) if len(words) == 1 else [_of_command(words)]
    if overrides.name and len(found) > 1:
        raise invalid(f"--name fits one manifest, and {words[0]} gives {len(found)}")
    return "---\n".join(_manifest(each, overrides) for each in found)


def _of_command(words: list[str]) -> Imported:
    if imported := from_words(words):
        return imported
    raise invalid(f"give one file, or after -- a command of {TOOLS}")


def _of_file(source: str) -> list[Imported]:
    try:
        content = read_bytes(source)
        if len(content) > MAX_FILE_BYTES or _is_structured(source, content):
            found = [each for document in parse_documents(content, source) for each in _of_document(document)]
        else:
            found = from_script_file(Path(source), content)
    except ManifestError as error:
        raise invalid(str(error)) from error
    if not found:
        raise invalid(f"{source} holds no AIPerf config, and no command of {TOOLS}")
    return found


def _is_structured(source: str, content: bytes) -> bool:
    if Path(source).suffix.lower() in (".yaml", ".yml", ".json"):
        return True
    return not content.startswith(b"#!") and source == "-" and bool(_STRUCTURED.search(content))


def _of_document(document: Document) -> Iterator[Imported]:
    if is_config(document.data):
        yield Imported("aiperf", {}, base=document)
    elif isinstance(document.data, dict):
        yield from from_workload(document.data)
        if document.data.get("kind") == "ConfigMap" and isinstance(files := document.data.get("data"), dict):
            for name in filter(lambda name: name.endswith(".sh"), files):
                yield from from_script_file(Path(name), str(files[name]).encode())


def _manifest(imported: Imported, overrides: Overrides) -> str:
    config = imported.config()
    secret = f"{name_stem(Path(config.source).stem)}-credentials"
    # No credential is printed, so none need be in this shell.
    needed = {name for name, default in ENV_REFERENCE.findall(json.dumps(config.data)) if not default}
    named = sorted(filter(is_credential_variable, needed - {item["name"] for item in env_items(config.data)}))
    from_secret(config.data, secret, named)
    document = checked(config, overrides)
    remarks = [*(f"warning: {each}" for each in imported.lost), *(f"note: {each}" for each in imported.notes)]
    if variables := [*named, *document.credentials]:
        literals = " ".join(f"--from-literal={name}=..." for name in variables)
        remarks.append(f"note: first run: kubectl create secret generic {secret} {literals}")
    for remark in remarks:
        say(remark)
    resource = document.data
    if "name" in resource["metadata"]:
        del resource["metadata"]["generateName"]
    comments = "".join(f"# {ascii(remark)[1:-1]}\n" for remark in remarks)
    return comments + yaml.dump(resource, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


class _Dumper(yaml.SafeDumper):
    """Quotes all text that kubectl would read as something else, such as `y` and `1e3`."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+.\d][\d_.]*([eE][-+]?\d+)?$|^0o"), list("-+.0123456789")
)
