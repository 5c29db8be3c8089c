"""Terms and the decisions on their hits. They lie beside the catalogue, and outlast its changes."""

import os
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vocable.index.catalogue import Recording, create_tables, transaction
from vocable.index.store import Store
from vocable.values.errors import VocableError
from vocable.values.spans import Hit, same_utterance

REVIEW = "review.sqlite"
LONGEST_NAME = 500
_VERSION = 1
# Examples are kept as sound and decisions as times, so both outlive any model.
_SCHEMA = f"""
CREATE TABLE terms (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT, term INTEGER NOT NULL REFERENCES terms ON DELETE CASCADE, wav BLOB NOT NULL
);
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY, term INTEGER NOT NULL REFERENCES terms ON DELETE CASCADE, path BLOB NOT NULL,
    digest TEXT NOT NULL, channel INTEGER NOT NULL, start REAL NOT NULL, end REAL NOT NULL, score REAL NOT NULL,
    accepted INTEGER NOT NULL
);
CREATE INDEX decisions_by_term ON decisions (term);
PRAGMA user_version = {_VERSION}
"""


class NoSuchItem(VocableError):
    pass


@dataclass(frozen=True)
class Term:
    id: int
    name: str
    examples: list[int]
    accepted: int
    rejected: int


@dataclass(frozen=True)
class Decision:
    id: int
    hit: Hit
    accepted: bool


def _clean(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.encode(errors="replace").decode().split()))
    if not 0 < len(name) <= LONGEST_NAME:
        raise VocableError(f"a term's name needs 1 to {LONGEST_NAME} characters")
    return name


class Review:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.folder / REVIEW

    @contextmanager
    def _open(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        if not self._path.exists() or not self._path.stat().st_size:
            with transaction(self._path, "rwc") as connection:
                if connection.execute("PRAGMA user_version").fetchone() == (0,):
                    create_tables(connection, _SCHEMA)
        with transaction(self._path, "rw" if write else "ro") as connection:
            if connection.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise VocableError(f"{self._path} has a newer format: upgrade Vocable to open it")
            yield connection

    @staticmethod
    def _name(connection: sqlite3.Connection, term: int) -> str:
        if not (row := connection.execute("SELECT name FROM terms WHERE id = ?", (term,)).fetchone()):
            raise NoSuchItem(f"there is no term {term}")
        return str(row[0])

    def terms(self) -> list[Term]:
        tally = "SELECT total(accepted), total(NOT accepted) FROM decisions WHERE term = ?"
        with self._open() as connection:
            examples: dict[int, list[int]] = {}
            for number, term in connection.execute("SELECT id, term FROM examples ORDER BY id"):
                examples.setdefault(term, []).append(number)
            return [
                Term(term, name, examples.get(term, []), *map(int, connection.execute(tally, (term,)).fetchone()))
                for term, name in connection.execute("SELECT id, name FROM terms ORDER BY id").fetchall()
            ]

    def add_example(self, name: str, wav: bytes) -> int:
        """Add a spoken example to the term of that name, making the term if it is new. Returns the term."""
        name = _clean(name)
        with self._open(write=True) as connection:
            connection.execute("INSERT OR IGNORE INTO terms (name) VALUES (?)", (name,))
            (term,) = connection.execute("SELECT id FROM terms WHERE name = ?", (name,)).fetchone()
            connection.execute("INSERT INTO examples (term, wav) VALUES (?, ?)", (term, wav))
        return int(term)

    def examples(self, term: int) -> tuple[str, dict[int, bytes]]:
        """The term's name, and each of its examples as a WAV file."""
        with self._open() as connection:
            rows = connection.execute("SELECT id, wav FROM examples WHERE term = ? ORDER BY id", (term,))
            return self._name(connection, term), dict(rows)

    def remove_example(self, term: int, example: int) -> None:
        with self._open(write=True) as connection:
            if not connection.execute("DELETE FROM examples WHERE term = ? AND id = ?", (term, example)).rowcount:
                raise NoSuchItem(f"term {term} has no example {example}")
            if not connection.execute("SELECT 1 FROM examples WHERE term = ?", (term,)).fetchone():
                raise VocableError("a term needs one example: add another first, or delete the term")

    def rename(self, term: int, name: str) -> None:
        name = _clean(name)
        with self._open(write=True) as connection:
            self._name(connection, term)
            if not connection.execute("UPDATE OR IGNORE terms SET name = ? WHERE id = ?", (name, term)).rowcount:
                raise VocableError(f"there is already a term called {name}")

    def delete(self, term: int) -> None:
        with self._open(write=True) as connection:
            self._name(connection, term)
            connection.execute("DELETE FROM terms WHERE id = ?", (term,))

    def _decisions(self, connection: sqlite3.Connection, term: int) -> list[Decision]:
        name = self._name(connection, term)
        query = "SELECT id, path, channel, start, end, score, accepted FROM decisions WHERE term = ?"
        return [
            Decision(number, Hit(name, Path(os.fsdecode(path)), *place), bool(accepted))
            for number, path, *place, accepted in connection.execute(query, (term,))
        ]

    def decisions(self, term: int) -> list[Decision]:
        with self._open() as connection:
            return self._decisions(connection, term)

    def follow_recordings(self) -> None:
        """Keep each decision with its recording: by path when the content changed, by content when it moved."""
        if not self._path.exists():
            return
        by_path = {recording.path: recording for recording in self._store.recordings().values()}
        by_digest: dict[str, list[Recording]] = {}
        for recording in by_path.values():
            by_digest.setdefault(recording.digest, []).append(recording)
        with self._open(write=True) as connection:
            changes = []
            for number, stored, digest in connection.execute("SELECT id, path, digest FROM decisions").fetchall():
                path = Path(os.fsdecode(stored))
                here, twins = by_path.get(path), by_digest.get(digest, [])
                if twins and not (here and here.digest == digest):
                    here = max(twins, key=lambda twin: twin.path.name == path.name)
                if here and (here.path, here.digest) != (path, digest):
                    changes.append((os.fsencode(here.path), here.digest, number))
            connection.executemany("UPDATE decisions SET path = ?, digest = ? WHERE id = ?", changes)

    def decide(self, term: int, hit: Hit, accepted: bool | None) -> None:
        """Replace any earlier decision on the same utterance. None takes it back."""
        recordings = self._store.recordings().values()
        digest = next((recording.digest for recording in recordings if recording.path == hit.file), "")
        with self._open(write=True) as connection:
            for earlier in self._decisions(connection, term):
                if earlier.hit.file == hit.file and same_utterance(earlier.hit, hit):
                    connection.execute("DELETE FROM decisions WHERE id = ?", (earlier.id,))
            if accepted is not None:
                row = (term, os.fsencode(hit.file), digest, hit.channel, hit.start, hit.end, hit.score, accepted)
                connection.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
