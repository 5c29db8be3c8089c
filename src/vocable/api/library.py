"""`Index`: a folder of recordings' tokens, and all that can be done with it."""

import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from vocable.api.models import PathLike
from vocable.audio.files import absolute, walk
from vocable.formats.queries import QueryLike, read_queries
from vocable.index.catalogue import Recording
from vocable.index.packing import Packing
from vocable.index.review import Review
from vocable.index.store import MODEL_FOLDER, Store, holds_index, writer_lock
from vocable.index.update import IndexReport, Progress, update
from vocable.index.writer import Writer
from vocable.runtime.folders import MODEL_FILES, find_model, fingerprint
from vocable.runtime.tokenizer import OnnxTokenizer
from vocable.values.defaults import DEFAULT_MIN_SCORE
from vocable.values.errors import VocableError
from vocable.values.machine import core_count
from vocable.values.protocols import Tokenizer
from vocable.values.signals import Floats
from vocable.values.spans import Hit, Query

log = logging.getLogger(__name__)


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


class Index:
    """Opens the index in `folder`; the first `add` makes it.

    A new index takes `model`, or the shipped one. An existing index always uses its own copy of the model
    that made it, and refuses any other.
    """

    def __init__(self, folder: PathLike, model: str | Path | None = None) -> None:
        self.folder = Path(folder)
        self._model = model

    @cached_property
    def store(self) -> Store:
        store = Store(self.folder)
        if self._model is not None and fingerprint(find_model(self._model)) != store.model_fingerprint:
            raise VocableError(
                f"the index {self.folder} was made with another model than {self._model}:"
                " leave out --model, or use a new index folder"
            )
        return store

    @cached_property
    def tokenizer(self) -> Tokenizer:
        expected, copy = self.store.model_fingerprint, self.folder / MODEL_FOLDER
        if fingerprint(copy) != expected:
            raise VocableError(f"the model in {copy} is damaged: restore it from a backup, or index into a new folder")
        return OnnxTokenizer(copy)

    @cached_property
    def _packing(self) -> Packing:
        return Packing(self.tokenizer.codebooks)

    def add(
        self, audio: PathLike | Iterable[PathLike], progress: Progress | None = None, prune: bool = False
    ) -> IndexReport:
        """Index files and folders, taking only what is new or changed. Unusable files go in the report.

        `progress` is told the seconds of audio done and expected. `prune` drops recordings that are no longer on disk.
        """
        given = _paths(audio)
        files = list(dict.fromkeys(map(absolute, walk(given, avoid=[self.folder]))))
        if not files:
            raise VocableError(f"there are no files in {', '.join(map(str, given)) or 'an empty list'}")
        if not holds_index(self.folder):
            model = find_model(self._model)
            OnnxTokenizer(model)  # A model that does not load must not be built into an index.
            if not any(map(os.path.exists, files)):
                return IndexReport(skipped=dict.fromkeys(files, "no such file or directory"))
            Store.create(
                self.folder, [model / name for name in MODEL_FILES if (model / name).exists()], fingerprint(model)
            )
        try:
            report = update(self.store, self.tokenizer, self._packing, files, progress)
        finally:
            Review(self.store).follow_recordings()
        if prune and report.missing:
            self.remove(report.missing)
            report.missing = []
        return report

    def search(
        self,
        query: QueryLike | Iterable[QueryLike],
        top: int | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        together: bool = False,
        tier: str | None = None,
        audio: PathLike | None = None,
    ) -> list[Hit]:
        """Each query's hits in turn, best first.

        A query is a file, a folder of them, a span (`"talk.wav@12.3-13.1"` or a `Span`), an `Audio`, a word list, or
        an annotation file, whose `tier` and `audio` can be named. With `together`, all are examples of one word.
        """
        if (top is not None and top < 1) or not 0 <= min_score <= 1:
            raise VocableError("--top must be 1 or more, and --min-score must be from 0 to 1")
        snapshot = self.store.snapshot(self._packing.row_bytes)
        if not snapshot.recordings:
            raise VocableError(f"the index {self.folder} is empty: add recordings with `vocable index`")
        from vocable.index.scan import Tape  # Indexing does not wait for Numba to load.
        from vocable.index.search import find

        given = list(query) if isinstance(query, Iterable) and not isinstance(query, str) else [query]
        usable = self._embed(read_queries(given, together, tier, None if audio is None else Path(audio)))
        tape = Tape(snapshot.stretches, snapshot.segments, self._packing)
        results = find(tape, [vectors for _, vectors in usable], self.tokenizer.calibration, top, min_score)
        rate, hits = self.tokenizer.clock.frame_rate, []
        for (asked, _), places in zip(usable, results, strict=True):
            for place in places:
                recording = snapshot.recordings[place.file]
                start, end = round(place.start / rate, 3), round(min(place.end / rate, recording.seconds), 3)
                hits.append(Hit(asked.name, recording.path, place.channel, start, end, place.score, asked.label))
        return hits

    def _embed(self, queries: Sequence[Query]) -> list[tuple[Query, Floats]]:
        from vocable.index.queries import embed_example, merge

        usable, problems = [], []
        pool = ThreadPoolExecutor(core_count())
        try:
            running = [[pool.submit(embed_example, x, self.tokenizer) for x in query.examples] for query in queries]
            for query, futures in zip(queries, running, strict=True):
                examples = []
                for future in futures:
                    try:
                        examples.append(future.result())
                    except VocableError as error:
                        if not query.optional:
                            raise
                        problems.append(error)
                if examples:
                    usable.append((query, merge(examples)))
        finally:
            pool.shutdown(cancel_futures=True)
        for problem in problems[0 if usable else 1 :]:
            log.warning("skipped %s", problem)
        if not usable:
            raise problems[0] if problems else VocableError("a query needs a spoken example")
        return usable

    def recordings(self) -> list[Recording]:
        return list(self.store.recordings().values())

    def lengths(self) -> dict[Path, float]:
        """Each recording's seconds."""
        return {recording.path: recording.seconds for recording in self.recordings()}

    def warm_up(self) -> None:
        """Load the model, the kernels and the tokens now, so that the first search is as quick as the rest."""
        from vocable.index.scan import Tape
        from vocable.index.search import find

        snapshot = self.store.snapshot(self._packing.row_bytes)
        tape = Tape(snapshot.stretches[:1], snapshot.segments, self._packing)
        find(tape, [self.tokenizer.codebooks[0][:10]], self.tokenizer.calibration, 1, 0)

    def remove(self, audio: PathLike | Iterable[PathLike]) -> list[Path]:
        """Take files, or all under a folder, out of the index and erase their tokens. The audio is not touched."""
        roots, writer = {absolute(path) for path in _paths(audio)}, Writer(self.store, self._packing.row_bytes)
        with writer_lock(self.folder):
            known = self.store.recordings().items()
            doomed = {
                number: file.path for number, file in known if not roots.isdisjoint([file.path, *file.path.parents])
            }
            if not doomed:
                raise VocableError(f"the index {self.folder} holds nothing under {', '.join(map(str, sorted(roots)))}")
            writer.remove(doomed)
            writer.tidy(thorough=True)
        Review(self.store).follow_recordings()
        return list(doomed.values())

    def verify(self, repair: bool = False) -> list[Path]:
        """Return the recordings whose tokens are damaged. `repair` drops them, so that `add` takes them again."""
        row_bytes = self._packing.row_bytes
        with writer_lock(self.folder) if repair else nullcontext():
            damaged = self.store.damaged_recordings(row_bytes)
            if repair:
                writer = Writer(self.store, row_bytes)
                writer.remove(damaged)
                writer.tidy()
        return list(damaged.values())

    def save(
        self, hits: Sequence[Hit], form: str, out: PathLike, overwrite: bool = False, protect: Iterable[PathLike] = ()
    ) -> list[Path]:
        """Write hits as tsv, csv, jsonl or kwslist to a file, or as eaf, textgrid, audacity or clips to a folder."""
        from vocable.formats.results import write_hits

        if absolute(Path(out)).is_relative_to(absolute(self.folder)):
            raise VocableError(f"{out} is inside the index: choose another --out")
        return write_hits(hits, form, Path(out), self.lengths(), overwrite, _paths(protect))
