"""Where a run's objects lie in the bucket.

records/RUN.json        the RunRecord; writing it with `committedAt` is the commit
parts/RUN/FILE/OFFSET   what has arrived of a run that is not committed
files/RUN/FILE          the whole files of one that is
"""

from urllib.parse import quote, unquote

from aiperf_operator.store.record import RunKey
from aiperf_operator.store.refusal import Refused

RECORDS = "records"
MAX_STORED_NAME = 240


def record_path(key: RunKey) -> str:
    return f"{RECORDS}/{key.path}.json"


def key_of_record(path: str) -> RunKey | None:
    """`path` is what follows `records/`. None if no record would be there."""
    steps = path.removesuffix(".json").split("/")
    return RunKey._make(steps) if len(steps) == len(RunKey._fields) and path.endswith(".json") else None


def parts_folder(key: RunKey, name: str | None = None) -> str:
    return f"parts/{key.path}" if name is None else f"parts/{key.path}/{_stored_name(name)}"


def part_path(key: RunKey, name: str, offset: int) -> str:
    return f"{parts_folder(key, name)}/{offset:015d}"


def name_and_offset(path: str) -> tuple[str, int]:
    """Of the part at `path` in its run's folder."""
    name, _, offset = path.partition("/")
    return unquote(name.replace("=", "%")), int(offset)


def files_folder(key: RunKey) -> str:
    return f"files/{key.path}"


def file_path(key: RunKey, name: str) -> str:
    return f"{files_folder(key)}/{_stored_name(name, safe='/')}"


def _stored_name(name: str, safe: str = "") -> str:
    """Only characters that every store keeps as they are. `=` stands for the `%` of percent-encoding."""
    stored = quote(name, safe=safe).replace("~", "%7E").replace("%", "=")
    if len(stored) > MAX_STORED_NAME:
        raise Refused(f"a file's name may take {MAX_STORED_NAME} bytes once encoded")
    return stored
