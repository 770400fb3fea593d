"""From a file or a folder to its rows: JSON, JSON Lines, a table, or plain text."""

import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, Any

from aiperf_runner.dataset.rows import COLUMNS, BadDataset, column_name

Rows = Generator[tuple[str, Any], None, None]  # each with where it is, such as "line 3"

MAX_ROW_CHARACTERS = 64 * 2**20
_CHUNK = 2**20
_TITLE_LINES = 20
_NO_DELIMITER = "\x1f"  # in a table of one column, a comma is part of the text
_TEXT_SUFFIXES = (".txt", ".md")
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
_NOT_DECODED = re.compile("[\udc80-\udcff\0]")


def prompt_files(folder: Path) -> list[Path]:
    """Of a folder that holds one prompt in each file. Any other folder has none."""
    files = visible_files(folder)
    return files if all(path.suffix.lower() in _TEXT_SUFFIXES for path in files) else []


def visible_files(folder: Path) -> list[Path]:
    def is_visible(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return path.is_file() and not is_hidden and path.name not in ("Thumbs.db", "desktop.ini")

    return sorted(filter(is_visible, folder.rglob("*")))


def read_rows(path: Path) -> Rows:
    try:
        if not path.is_dir():
            yield from _of_file(path)
        for file in prompt_files(path) if path.is_dir() else ():
            with _opened(file) as text:
                prompt = _decoded(text.read(MAX_ROW_CHARACTERS), file.name)
            yield str(file.relative_to(path)), prompt.strip()
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise BadDataset(f"it cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _opened(path: Path) -> IO[str]:
    raw = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
    # What cannot be decoded is kept, so that its line can be named.
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), "surrogateescape")


def _decoded(text: str, place: str) -> str:
    if not (text.isascii() and "\0" not in text) and _NOT_DECODED.search(text):
        raise BadDataset(f"{place} is not UTF-8 text; save the file as UTF-8")
    return text


def _of_file(path: Path) -> Rows:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadDataset("it is a workbook; save its sheet as CSV in UTF-8")
    with _opened(path) as text:
        start = text.read(_CHUNK).lstrip()
        text.seek(0)
        looks_like_json = re.match(r'\{\s*"|\[\s*[{"]', start) and suffix not in (".csv", ".tsv")
        if not (suffix in (".json", ".jsonl", ".ndjson") or looks_like_json):
            yield from _of_table(_lines(text), suffix in _TEXT_SUFFIXES)
        elif re.match(r"\[|\{\s*\n", start):
            yield from _of_json(text, start.startswith("["))
        else:
            yield from _of_json_lines(_lines(text))


def _lines(text: IO[str]) -> Iterator[str]:
    for number in itertools.count(1):
        if not (line := text.readline(MAX_ROW_CHARACTERS)):
            return
        if len(line) == MAX_ROW_CHARACTERS:
            raise BadDataset(f"line {number} is longer than {MAX_ROW_CHARACTERS >> 20} MiB")
        yield _decoded(line, f"line {number}")


def _of_json_lines(lines: Iterator[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if line := line.strip().strip("\ufeff,"):  # each file that `cat` joined may start with a BOM
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(f"line {number}", error) from None


def _of_json(text: IO[str], is_array: bool) -> Rows:
    """An array, or objects that span lines. Only one row is in memory at a time."""
    decoder, buffer = json.JSONDecoder(), text.read(_CHUNK)
    position, number, more = buffer.index("[") + 1 if is_array else 0, 1, "-"
    while True:
        between = _BETWEEN_ROWS.match(buffer, position)
        position = between.end() if between else position
        if is_array and buffer.startswith("]", position):
            if (buffer[position + 1 :] + text.read(_CHUNK)).strip():
                raise BadDataset(f"more follows its list, after row {number - 1}; keep one list")
            return
        if position == len(buffer) and not (more or is_array):
            return
        try:
            row, end = decoder.raw_decode(buffer, position)
        except (ValueError, RecursionError) as error:
            if not more or len(buffer) - position > MAX_ROW_CHARACTERS:
                raise _not_json(f"row {number}", error) from None
            more = text.read(max(_CHUNK, len(buffer) - position))
            buffer, position = buffer[position:] + more, 0
            continue
        _decoded(buffer[position:end], f"row {number}")
        yield f"row {number}", row
        position, number = end, number + 1


def _not_json(place: str, error: Exception) -> BadDataset:
    return BadDataset(f"{place} is not valid JSON: {getattr(error, 'msg', error)}")


def _of_table(lines: Iterator[str], may_be_plain: bool) -> Rows:
    first = list(itertools.islice(lines, _TITLE_LINES))
    header = _find_header(first[:1] if may_be_plain else first)
    if header is None and may_be_plain:
        numbered = enumerate(itertools.chain(first, lines), 1)
        yield from ((f"line {number}", line.strip()) for number, line in numbered if line.strip())
        return
    if header is None:
        raise BadDataset("it has no header that names a column prompt, text, messages or input_length")
    skipped, delimiter = header
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    rest = itertools.chain(first[skipped:], lines)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"line {skipped + 1}"
    try:
        names = [column_name(cell) for cell in next(reader)]
        if twice := [name for name in COLUMNS if names.count(name) > 1]:
            raise BadDataset(f"{place} names the column {twice[0]} twice")
        place = f"line {skipped + reader.line_num + 1}"
        for cells in reader:
            if "".join(cells[len(names) :]).strip():
                raise BadDataset(f"{place} has more cells than the header; put its text in double quotes")
            row = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}
            if row and list(map(column_name, cells)) != names:  # tables that were joined repeat it
                yield place, row
            place = f"line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise BadDataset(f"{place} is not valid CSV: {error}; check its quotes") from None


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """How many lines stand above it, and what separates its cells."""
    for skipped, line in enumerate(lines):
        readings = {
            sign: [column_name(cell) for cell in line.split(sign)] for sign in _NO_DELIMITER + ",;\t|"
        }
        ranks = {sign: (len(COLUMNS.intersection(cells)), len(cells)) for sign, cells in readings.items()}
        delimiter = max(ranks, key=ranks.__getitem__)
        if ranks[delimiter][0]:
            return skipped, delimiter
    return None
