"""A checkpoint's file: a SQLite database of arrays by key, written in whole transactions.

``identity`` holds a digest of each part of the run. ``entries`` holds pairs of arrays, each with
``count`` rows of little-endian doubles, and a CRC-32 of both.
"""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.inference.identity import Identity, difference
from gaussframe.variables import Array

APPLICATION = int.from_bytes(b"gfcp")
VERSION = 1
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE identity (part TEXT PRIMARY KEY, digest TEXT)",
    "CREATE TABLE entries (key BLOB UNIQUE, kind TEXT, term INTEGER, transient INTEGER, "
    "count INTEGER, crc INTEGER, inputs BLOB, outputs BLOB)",
    "CREATE INDEX transients ON entries (transient) WHERE transient",
)
# Entries wait in memory for this long at most, or on a slow disk for this many times a write.
SAVE_SECONDS = 0.1
SAVE_RATIO = 20
# How long to wait for another program's lock: in passing, and where there is no later chance.
BRIEF_WAIT, LONG_WAIT = 0.05, 30.0


class Entry(NamedTuple):
    """Rows of inputs and of outputs. A ``transient`` one lasts until :meth:`Journal.sweep`."""

    kind: str
    term: int
    inputs: Array
    outputs: Array
    transient: bool = False


class Journal:
    """An open checkpoint file. The first to save entries in it gives it its identity.

    ``found`` is the identity that it had when it was opened; it is empty for a new file.
    """

    def __init__(self, path: Any, identity: Identity) -> None:
        import sqlite3

        if not isinstance(path, str | os.PathLike):
            raise WrongTypeError(f"checkpoint must be the path of a file; got {path!r}")
        self.path = Path(path).expanduser().absolute()
        self._identity = identity
        self._unsaved: dict[bytes, Entry] = {}
        self._swept, self._due = False, 0.0
        with self._explained():
            self._db = sqlite3.connect(
                self.path, LONG_WAIT, isolation_level=None, check_same_thread=False
            )
            try:
                self._open()
                self.found = self._saved_identity()
            except BaseException:
                self._db.close()
                raise
        self._claimed = bool(self.found)

    def _open(self) -> None:
        if not self._pragma("page_count"):
            with self._transaction():
                # SQLite takes a file of one byte for an empty one.
                if not self.path.stat().st_size:
                    for statement in SCHEMA:
                        self._db.execute(statement)
                elif not self._pragma("application_id"):
                    raise self.refusal("is not a gaussframe checkpoint")
        if self._pragma("application_id") != APPLICATION:
            raise self.refusal("is not a gaussframe checkpoint")
        if (version := self._pragma("user_version")) != VERSION:
            raise self.refusal(f"has format {version}, and this gaussframe reads format {VERSION}")

    def _saved_identity(self) -> Identity:
        found = dict(self._db.execute("SELECT part, digest FROM identity"))
        if part := difference(self._identity, found):
            raise self.refusal(f"is the checkpoint of a run with a different {part}")
        return found

    def _claim(self) -> None:
        """Give the file this run's identity, unless another run has just given it its own."""
        found = self._saved_identity()
        if not found:
            self._db.executemany("INSERT INTO identity VALUES (?, ?)", self._identity.items())
        elif found != self._identity or any(
            (saved := self.get(key)) and as_bytes(saved.outputs) != as_bytes(entry.outputs)
            for key, entry in self._unsaved.items()
        ):
            raise self.refusal("has just become the checkpoint of a different model")

    def get(self, key: bytes) -> Entry | None:
        """A saved entry, unless it is absent or damaged."""
        with self._explained():
            row = self._db.execute("SELECT * FROM entries WHERE key = ?", [key]).fetchone()
        if row is None:
            return None
        _, kind, term, transient, count, crc, inputs, outputs = row
        if crc != _crc(inputs, outputs):
            return None
        return Entry(kind, term, _array(inputs, count), _array(outputs, count), transient)

    def inputs(self, term: int) -> list[tuple[bytes, Array]]:
        """The key and inputs of each of a term's saved entries, the oldest first."""
        query = "SELECT key, inputs, count FROM entries WHERE term = ? ORDER BY rowid"
        with self._explained():
            return [(key, _array(x, count)) for key, x, count in self._db.execute(query, [term])]

    def put(self, key: bytes, entry: Entry) -> None:
        self._unsaved[key] = entry

    def sweep(self) -> None:
        """Drop the transient entries, in one transaction with those that are put next."""
        self._unsaved = {key: entry for key, entry in self._unsaved.items() if not entry.transient}
        self._swept = True

    def save_if_due(self) -> None:
        """Save, if it is time to. A file that a reader has locked is left for the next time."""
        if self._unsaved and (started := time.monotonic()) >= self._due:
            self._save(BRIEF_WAIT)
            ended = time.monotonic()
            self._due = ended + max(SAVE_SECONDS, SAVE_RATIO * (ended - started))

    def close(self) -> None:
        try:
            if self._unsaved:
                self._save(LONG_WAIT)
        finally:
            self._db.close()

    def _save(self, wait: float) -> None:
        with self._explained(skip_if_locked=wait < LONG_WAIT):
            self._pragma(f"busy_timeout = {1000 * wait:.0f}")
            try:
                with self._transaction():
                    self._write()
            finally:
                self._pragma(f"busy_timeout = {1000 * LONG_WAIT:.0f}")
            self._unsaved, self._swept, self._claimed = {}, False, True

    def _write(self) -> None:
        if not self._claimed:
            self._claim()
        if self._swept:
            self._db.execute("DELETE FROM entries WHERE transient")
        rows = (_row(key, entry) for key, entry in self._unsaved.items())
        self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?,?,?,?,?,?,?,?)", rows)

    def _pragma(self, statement: str) -> Any:
        return self._db.execute(f"PRAGMA {statement}").fetchone()[0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def _explained(self, skip_if_locked: bool = False) -> Iterator[None]:
        import sqlite3

        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise self.refusal("is not a gaussframe checkpoint") from None
            if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
                raise self.refusal("is damaged") from None
            if not (skip_if_locked and error.sqlite_errorcode == sqlite3.SQLITE_BUSY):
                raise InvalidValueError(
                    f"the checkpoint {str(self.path)!r} cannot be used: {error}. It must be a file "
                    "that can be written, in a folder that exists and has room"
                ) from None

    def refusal(self, reason: str) -> InvalidValueError:
        """The error for a file that this run must leave alone."""
        return InvalidValueError(
            f"the file {str(self.path)!r} {reason}. It was left as it is; give checkpoint= another "
            "path, or delete the file to start afresh"
        )


def as_bytes(array: Array) -> bytes:
    """An array as the file holds it."""
    return array.astype("<f8", copy=False).tobytes()


def _array(blob: bytes, count: int) -> Array:
    return np.frombuffer(blob, "<f8").reshape(count, -1).astype(float)


def _crc(inputs: bytes, outputs: bytes) -> int:
    return zlib.crc32(outputs, zlib.crc32(inputs))


def _row(key: bytes, entry: Entry) -> tuple[Any, ...]:
    blobs = as_bytes(entry.inputs), as_bytes(entry.outputs)
    return key, entry.kind, entry.term, entry.transient, len(entry.inputs), _crc(*blobs), *blobs
