"""A checkpoint's file: two lines of text, then records that are added at its end.

A write that is cut short can spoil only the last record, and a reader needs no lock. The format
is set out in docs/scaling.md; a change to it, or to the keys and digests, needs a new ``VERSION``.
"""

import json
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.inference.execution.identity import Identity, difference
from gaussframe.variables import Array

VERSION = 1
TITLE = b"gaussframe checkpoint %d\n"
# Longer than either line of text, so that a large file of another kind is not read.
LONGEST_LINE = 4096
# A record: this mark, a CRC-32 of all that follows it, a head, the inputs and the outputs.
MARK = b"\xf5gf\n"
START = struct.Struct("<4sI")
HEAD = struct.Struct("<16sB?iIII")


class Kind(IntEnum):
    """A call as it was made; rows taken from calls; a block's likelihoods."""

    CALL, ROWS, SCORES = 1, 2, 3


class Entry(NamedTuple):
    """Rows of inputs and of outputs. A ``transient`` one lasts until :meth:`Journal.sweep`."""

    kind: Kind
    term: int
    inputs: Array
    outputs: Array
    transient: bool = False


class Journal:
    """An open checkpoint file. The first run to put an entry in it gives it its identity.

    ``found`` is the identity that it had when it was opened; it is empty for a new file. Only
    the entries that it had then can be read.
    """

    def __init__(self, path: Any, identity: Identity) -> None:
        if not isinstance(path, str | os.PathLike):
            raise WrongTypeError(f"checkpoint must be the path of a file; got {path!r}")
        self.path, self._identity = Path(path).expanduser(), identity
        self.keys: dict[int, list[bytes]] = {}
        """The keys of each term's entries, the oldest first."""
        self._offsets: dict[bytes, int] = {}
        # Where the last whole record ends, and the last that is not transient.
        self._end = self._lasting = 0
        with self._explained(), ExitStack() as files:
            self._writer = files.enter_context(self.path.open("ab"))
            self._reader = files.enter_context(self.path.open("rb"))
            self.found = self._read_identity()
            if self.found:
                self._index()
            self._torn = self._end < self._size()
            self._files = files.pop_all()

    def _size(self) -> int:
        return os.fstat(self._writer.fileno()).st_size

    def _read_identity(self) -> Identity:
        title = self._reader.readline(LONGEST_LINE)
        if not title:
            return {}
        if not (match := re.fullmatch(TITLE.replace(b"%d", rb"(\d+)"), title)):
            raise self.refusal("is not a gaussframe checkpoint")
        if int(match[1]) != VERSION:
            raise self.refusal(f"has format {int(match[1])}, and this gaussframe reads {VERSION}")
        line = self._reader.readline(LONGEST_LINE)
        try:
            found = json.loads(line)
        except ValueError:
            found = None
        if not isinstance(found, dict) or len(found) != len(self._identity) or line[-1:] != b"\n":
            raise self.refusal("is a damaged checkpoint")
        if part := difference(self._identity, found):
            raise self.refusal(f"is the checkpoint of a run with a different {part}")
        return found

    def _index(self) -> None:
        """Find the records, up to the first that is not whole."""
        self._end = self._lasting = self._reader.tell()
        size, length = self._size(), START.size + HEAD.size
        while len(top := self._reader.read(length)) == length and top.startswith(MARK):
            key, _, transient, term, count, inputs, outputs = HEAD.unpack_from(top, START.size)
            end = self._end + length + 8 * count * (inputs + outputs)
            if end > size:
                break
            self._offsets[key] = self._end
            self.keys.setdefault(term, []).append(key)
            self._end = self._reader.seek(end)
            self._lasting = self._lasting if transient else end

    def get(self, key: bytes) -> Entry | None:
        """An entry, unless it is absent, damaged or swept away."""
        if key not in self._offsets:
            return None
        with self._explained():
            self._reader.seek(self._offsets[key])
            start, head = self._reader.read(START.size), self._reader.read(HEAD.size)
            if len(head) < HEAD.size or not head.startswith(key):
                return None
            _, kind, transient, term, count, inputs, outputs = HEAD.unpack(head)
            body = self._reader.read(8 * count * (inputs + outputs))
        if start != START.pack(MARK, zlib.crc32(body, zlib.crc32(head))):
            return None
        flat = np.frombuffer(body, "<f8").astype(float)
        first, second = flat[: count * inputs], flat[count * inputs :]
        arrays = first.reshape(count, inputs), second.reshape(count, outputs)
        return Entry(Kind(kind), term, *arrays, transient)

    def claim(self) -> None:
        """Make the file this run's, if it is still nobody's."""
        if self._end:
            return
        if self._size():
            raise self.refusal("has just been taken by another run")
        self._append(TITLE % VERSION + json.dumps(self._identity).encode() + b"\n")

    def put(self, key: bytes, entry: Entry) -> None:
        """Hand an entry to the operating system, which keeps it even if this process is killed."""
        self.claim()
        if self._torn:
            self._cut(self._end)
        kind, term, inputs, outputs, transient = entry
        head = HEAD.pack(key, kind, transient, term, *inputs.shape, outputs.shape[1])
        body = head + as_bytes(inputs) + as_bytes(outputs)
        self._append(START.pack(MARK, zlib.crc32(body)) + body, transient)

    def sweep(self) -> None:
        """Drop the transient entries at the end of the file."""
        if self._lasting < self._end:
            self._cut(self._lasting)

    def _append(self, record: bytes, transient: bool = False) -> None:
        with self._explained():
            self._writer.write(record)
            self._writer.flush()
            self._end = self._writer.tell()
        self._lasting = self._lasting if transient else self._end

    def _cut(self, end: int) -> None:
        with self._explained():
            self._writer.truncate(min(end, self._size()))
            self._end = self._writer.seek(0, os.SEEK_END)
        self._torn = False

    def close(self) -> None:
        with self._explained():
            self._files.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidValueError(
                f"the checkpoint {str(self.path)!r} cannot be used: {error.strerror}. It must be "
                "a file that can be written, in a folder that exists and has room"
            ) from error

    def refusal(self, reason: str) -> InvalidValueError:
        """The error for a file that this run must leave alone."""
        return InvalidValueError(
            f"the file {str(self.path)!r} {reason}. It was left as it is; give checkpoint= another "
            "path, or delete the file to start afresh"
        )


def as_bytes(array: Array) -> bytes:
    """An array as the file holds it."""
    return array.astype("<f8", copy=False).tobytes()
