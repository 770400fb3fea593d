"""A SQLite index of the records. The store is the truth: this file may be deleted, and is then made again."""

import asyncio
import shutil
import sqlite3
import tempfile
import weakref
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson
import structlog

from aiperf_operator.store.bucket import StoreError, StoreFull
from aiperf_operator.store.query import Query, Scope
from aiperf_operator.store.record import DAY, RunEntry, RunKey, RunRecord, Selector, expiry_of

log = structlog.get_logger()

T = TypeVar("T")

FILE = "runs.sqlite"
SEARCHES_AT_ONCE = 2
# What a search reads is in `runs`, which is kept narrow so that all of it can be scanned in milliseconds.
_SCHEMA = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, name TEXT, uid TEXT, run_id TEXT, created_at REAL,
    ended_at REAL, ttl_days INTEGER, judged INTEGER, passed INTEGER, size INTEGER, words TEXT, baseline TEXT,
    version TEXT, UNIQUE (name, scope, uid, run_id));
CREATE INDEX by_uid ON runs (uid);
CREATE INDEX by_run_id ON runs (run_id);
CREATE INDEX by_time ON runs (created_at, scope, id, judged, passed, words);
CREATE INDEX by_scope ON runs (scope, created_at);
CREATE INDEX unjudged ON runs (judged) WHERE judged = 0;
CREATE TABLE entries (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, packed_json BLOB);
CREATE TABLE labels (
    key TEXT, value TEXT, created_at REAL, id INTEGER REFERENCES runs ON DELETE CASCADE, scope TEXT,
    PRIMARY KEY (key, value, created_at, id)
) WITHOUT ROWID;
CREATE INDEX by_run ON labels (id, key);
CREATE TABLE totals (scope TEXT PRIMARY KEY, runs INTEGER, size INTEGER);
CREATE TRIGGER added AFTER INSERT ON runs BEGIN
    INSERT INTO totals VALUES (new.scope, 1, new.size)
    ON CONFLICT (scope) DO UPDATE SET runs = runs + 1, size = size + new.size;
END;
CREATE TRIGGER removed AFTER DELETE ON runs BEGIN
    UPDATE totals SET runs = runs - 1, size = size - old.size WHERE scope = old.scope;
END;
CREATE TABLE built (identity TEXT);
"""
_IS_KEY = "name = ? AND scope = ? AND uid = ? AND run_id = ?"
_LIST = "(SELECT value FROM json_each(?))"
_HAS_LABEL = "EXISTS (SELECT * FROM labels AS own WHERE own.id = runs.id AND key = ? AND value = ?)"


class Hit(NamedTuple):
    created_at: float
    row: int


class Totals(NamedTuple):
    runs: int
    size: int


class RunIndex:
    """Whatever reads many rows runs in a thread. Every failure is a StoreError.

    It is kept in `folder`, or else in a temporary one. `store` tells it from the index of another store.
    """

    def __init__(self, folder: Path | None, store: str) -> None:
        self.damaged = asyncio.Event()
        self._folder = folder
        # A release that indexes other fields makes its own index, with no migration.
        self._identity = f"{store} {zlib.crc32(f'{_SCHEMA} {list(RunEntry.model_fields)}'.encode())}"
        self._connection: sqlite3.Connection | None = None
        self._is_whole = False
        self._searches = asyncio.Semaphore(SEARCHES_AT_ONCE)

    def open(self) -> bool:
        """Whether an earlier process left it whole. If not, it is now empty, or filled in part."""
        if self.damaged.is_set():
            self._discard()
            self.damaged.clear()
        with self._using():
            return self._is_whole

    def mark_whole(self) -> None:
        with self._using() as db:
            db.execute("INSERT INTO built SELECT ? WHERE NOT EXISTS (SELECT * FROM built)", [self._identity])
        self._is_whole = True

    def mark_unchecked(self) -> None:
        """Its rows stay, but should this process end before `mark_whole`, the next one starts afresh."""
        with self._using() as db:
            db.execute("DELETE FROM built")
        self._is_whole = False

    async def copy_to(self, file: Path) -> None:
        await self._in_thread(lambda db: db.execute("VACUUM INTO ?", [str(file)]))

    async def replace_with(self, copy: AsyncIterator[bytes]) -> None:
        """Raises what reading `copy` raises, or OSError."""
        self._discard()
        unfinished = self._file().with_suffix(".sqlite-new")
        with unfinished.open("wb") as file:
            async for chunk in copy:
                await asyncio.to_thread(file.write, chunk)
        unfinished.replace(self._file())

    def put(self, record: RunRecord, version: str) -> None:
        """`version` is that of the stored object, by which a change to it is noticed."""
        verdict = record.verdict
        fields = (
            *_key(record.key),
            *(record.created_at, record.ended_at, record.own_ttl_days, bool(verdict), record.passed),
            record.size,
            (f"{record.name} {verdict.phase} {verdict.reason}" if verdict else record.name).lower(),
            record.baseline and record.baseline.model_dump_json(),
            version,
        )
        packed = zlib.compress(record.entry().model_dump_json(exclude={"ttl_days"}).encode(), 1)
        with self._using() as db:
            # The row keeps its number, by which a search that is under way knows it.
            known = db.execute(f"SELECT id FROM runs WHERE {_IS_KEY}", _key(record.key)).fetchone()
            row = known and known[0]
            db.execute("DELETE FROM runs WHERE id = ?", [row])
            row = db.execute(
                "INSERT INTO runs (id, name, scope, uid, run_id, created_at, ended_at, ttl_days, judged, "
                f"passed, size, words, baseline, version) VALUES (?{', ?' * len(fields)})",
                [row, *fields],
            ).lastrowid
            db.execute("INSERT INTO entries VALUES (?, ?)", [row, packed])
            db.executemany(
                "INSERT INTO labels SELECT ?, ?, created_at, id, scope FROM runs WHERE id = ?",
                [(*label, row) for label in record.labels.items()],
            )

    def remove(self, key: RunKey) -> None:
        with self._using() as db:
            db.execute(f"DELETE FROM runs WHERE {_IS_KEY}", _key(key))

    def entry(self, key: RunKey, default_days: int | None) -> RunEntry | None:
        row, _ = self.row_and_version(key)
        return next(iter(self.entries([row], default_days)), None)

    def row_and_version(self, key: RunKey) -> tuple[int, str | None]:
        with self._using() as db:
            found = db.execute(f"SELECT id, version FROM runs WHERE {_IS_KEY}", _key(key)).fetchone()
        return found or (0, None)

    def entries(self, rows: Iterable[int], default_days: int | None) -> list[RunEntry]:
        """Those that are still there."""
        return [RunEntry.model_validate_json(each) for each in self.entries_as_json(rows, default_days)]

    def entries_as_json(self, rows: Iterable[int], default_days: int | None) -> list[bytes]:
        """With `ttlDays` and `expiresAt`, which are not kept in an entry as they depend on the default."""
        select = (
            "SELECT packed_json, ended_at, coalesce(ttl_days, ?) FROM json_each(?) AS asked "
            "CROSS JOIN runs ON runs.id = asked.value JOIN entries ON run = runs.id ORDER BY asked.key"
        )
        with self._using() as db:
            found = []
            for entry, ended_at, days in db.execute(select, [default_days, _json(rows)]):
                expiry = orjson.dumps({"ttlDays": days, "expiresAt": expiry_of(ended_at, days)})
                found.append(zlib.decompress(entry).removesuffix(b"}") + b"," + expiry.removeprefix(b"{"))
            return found

    def totals(self) -> dict[Scope, Totals]:
        with self._using() as db:
            found = db.execute("SELECT scope, runs, size FROM totals WHERE runs > 0").fetchall()
        return {tuple(scope.split("/")): Totals(runs, size) for scope, runs, size in found}

    async def hits(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Hit]:
        """Newest first."""
        return await self._in_thread(lambda db: _hits(db, query, limit, offset))

    async def count(self, query: Query) -> int:
        where, values = _where(query)
        select = f"SELECT count(*) FROM {_source(query)} WHERE {where}"
        return int(await self._in_thread(lambda db: db.execute(select, values).fetchone()[0]))

    async def last_runs(self, uids: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """Of each of these resources that has a run: the id of its last, and whether any has a verdict."""
        select = f"SELECT uid, run_id, judged FROM runs WHERE uid IN {_LIST} ORDER BY +created_at"
        values, found = [_json(uids)], dict[str, tuple[str, bool]]()
        for uid, run_id, judged in await self._in_thread(lambda db: db.execute(select, values).fetchall()):
            found[uid] = run_id, bool(judged) or (uid in found and found[uid][1])
        return found

    async def other_keys(self, rows: set[int]) -> list[RunKey]:
        """Of the runs that are not in `rows`."""

        def find(db: sqlite3.Connection) -> list[RunKey]:
            every = db.execute("SELECT id, scope, name, uid, run_id FROM runs")
            return [RunKey(*scope.split("/"), *rest) for row, scope, *rest in every if row not in rows]

        return await self._in_thread(find)

    async def expired(self, now: float, default_days: int | None, gates: Iterable[Selector]) -> list[int]:
        """The rows past their date, but for those that `gates` or a stored run's gate would choose."""
        distinct = {gate.model_dump_json() for gate in gates}

        def find(db: sqlite3.Connection) -> list[int]:
            select = f"SELECT id FROM runs WHERE ended_at + coalesce(ttl_days, ?) * {DAY} < ?"
            rows = {row for (row,) in db.execute(select, [default_days, now])}
            if rows:
                stored = db.execute("SELECT DISTINCT baseline FROM runs WHERE baseline NOT NULL")
                for gate in distinct.union(gate for (gate,) in stored):
                    chosen = _hits(db, Selector.model_validate_json(gate).query(), 1, 0)
                    rows.difference_update(hit.row for hit in chosen)
            return sorted(rows)

        return await self._in_thread(find)

    async def _in_thread(self, read: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with closing(self._connect()) as db:
                return read(db)

        async with self._searches:
            self._opened()
            with self._failures():
                return await asyncio.to_thread(run)

    def _opened(self) -> sqlite3.Connection:
        if self._connection is None:
            with self._failures():
                self._connection = self._connect()
                try:
                    self._prepare()
                except BaseException:
                    self.close()
                    raise
        assert self._connection is not None
        return self._connection

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        db = self._opened()
        with self._failures(), db:
            yield db

    def _file(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="aiperf-index-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / FILE

    def _connect(self) -> sqlite3.Connection:
        # unix-excl locks other processes out, and so needs no shared memory, which a network volume lacks.
        uri = f"{self._file().resolve().as_uri()}?vfs=unix-excl"
        return sqlite3.connect(uri, uri=True, timeout=0.1)

    def _prepare(self) -> None:
        assert self._connection is not None
        is_new = not self._connection.execute("SELECT * FROM sqlite_master").fetchone()
        built = None
        with suppress(sqlite3.OperationalError):  # it has no such table
            built = self._connection.execute("SELECT identity FROM built").fetchone()
        self._is_whole = built == (self._identity,)
        if not (self._is_whole or is_new):
            self._discard()
            self._connection = self._connect()
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
            + ("" if self._is_whole else _SCHEMA)
        )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._is_whole = None, False

    def _discard(self) -> None:
        self.close()
        for file in self._folder.glob(f"{FILE}*") if self._folder else ():
            with suppress(OSError):
                file.unlink()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, OSError) as error:
            cause = getattr(error, "sqlite_errorname", "")
            if cause.startswith("SQLITE_BUSY"):
                raise StoreError(f"another results service uses the index in {self._folder}") from error
            if isinstance(error, zlib.error) or cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                self.damaged.set()
            elif not self._is_whole:  # on a full volume, runs must still be read and deleted
                log.warning("The index moves to a temporary folder", error=str(error))
                self._discard()
                self._folder = None
                self.damaged.set()
            raise (StoreFull if cause == "SQLITE_FULL" else StoreError)(f"the index: {error}") from error


def _key(key: RunKey) -> tuple[str, str, str, str]:
    return key.name, f"{key.namespace}/{key.plural}", key.uid, key.run_id


def _json(values: Iterable[str | int]) -> str:
    return orjson.dumps(list(values)).decode()


def _hits(db: sqlite3.Connection, query: Query, limit: int | None, offset: int) -> list[Hit]:
    where, values = _where(query)
    # With the `+`, SQLite sorts the few runs that another index finds, and does not walk all in order.
    order = f"ORDER BY {'+' if _picks_few(query) else ''}created_at DESC LIMIT ? OFFSET ?"
    select = f"SELECT created_at, id FROM {_source(query)} WHERE {where} {order}"
    return list(map(Hit._make, db.execute(select, [*values, -1 if limit is None else limit, offset])))


def _picks_few(query: Query) -> bool:
    return bool(query.name or query.run or query.id or query.uids or query.judged is False)


def _source(query: Query) -> str:
    """A label may be on every run. Its rows repeat their run's time, so both tables are read in order."""
    if query.labels:
        return "labels CROSS JOIN runs INDEXED BY by_time USING (created_at, scope, id)"
    return "runs"


def _where(query: Query) -> tuple[str, list[Any]]:
    terms: list[tuple[Any, ...]] = [("1",)]
    if query.scopes is not None and len(query.scopes) == 1 and not (_picks_few(query) or query.words):
        terms.append(("scope = ?", *map("/".join, query.scopes)))
    elif query.scopes is not None:  # the `+` leaves the choice of rows to a better index
        terms.append((f"+scope IN {_LIST}", _json(map("/".join, query.scopes))))
    if query.name:
        terms.append(("name = ?", query.name))
    if query.run:
        terms.append(("(name = ? OR run_id = ?)", query.run, query.run))
    if query.id:
        terms.append(("(uid = ? OR run_id = ?)", query.id, query.id))
    if query.uids is not None:
        terms.append((f"uid IN {_LIST}", _json(query.uids)))
    if query.except_uids:
        terms.append((f"uid NOT IN {_LIST}", _json(query.except_uids)))
    if query.unless_judged:
        terms.append((f"(judged OR uid NOT IN {_LIST})", _json(query.unless_judged)))
    labels = list(query.labels.items())
    terms += [("key = ? AND value = ?", *label) for label in labels[:1]]
    terms += [(_HAS_LABEL, *label) for label in labels[1:]]
    if query.without_label:
        terms.append(("id NOT IN (SELECT id FROM labels WHERE key = ?)", query.without_label))
    terms += [("instr(words, ?)", word.lower()) for word in query.words]
    if query.judged is not None:
        terms.append((f"judged = {query.judged:d}",))
    if query.passed is not None:
        terms.append((f"passed = {query.passed:d}",))
    if query.before is not None:
        terms.append(("+created_at < ?", query.before))
    return " AND ".join(term[0] for term in terms), [value for term in terms for value in term[1:]]
