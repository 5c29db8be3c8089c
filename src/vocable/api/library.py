"""`Index`: a folder of recordings' tokens, and all that can be done with it."""

import os
import sys
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vocable.api.arguments import PathLike, as_paths, device_name, needs_extras
from vocable.api.models import load_tokenizer
from vocable.audio.files import absolute, walk
from vocable.formats.queries import QueryLike, read_queries
from vocable.index.catalogue import Recording
from vocable.index.packing import Packing
from vocable.index.review import Review
from vocable.index.store import Snapshot, Store, holds_index
from vocable.index.update import merge, update
from vocable.index.writer import Writer
from vocable.values.defaults import default_min_score
from vocable.values.errors import VocableError
from vocable.values.folders import MODEL_FOLDER, writer_lock
from vocable.values.model_folders import find_model, fingerprint, model_files
from vocable.values.protocols import Tokenizer
from vocable.values.reports import Progress, Report
from vocable.values.segments import DamagedSegment
from vocable.values.spans import Hit
from vocable.values.workers import workers

if TYPE_CHECKING:
    from vocable.index.search import Finder, Found


@dataclass(frozen=True)
class _IndexModel:
    """An index's copy of its model, in a form that can travel to a worker, which then opens it once."""

    folder: Path
    fingerprint: str
    device: str

    def checked_folder(self) -> Path:
        if fingerprint(self.folder) != self.fingerprint:
            raise VocableError(f"the model in {self.folder} is damaged: restore it, or index into a new folder")
        return self.folder

    def open(self) -> tuple[Tokenizer, Packing]:
        tokenizer = load_tokenizer(self.checked_folder(), self.device)
        return tokenizer, Packing(tokenizer.codebooks)

    def __call__(self) -> tuple[Tokenizer, Packing]:
        return _open_once(self)


_open_once = lru_cache(maxsize=1)(_IndexModel.open)


class Index:
    """Opens the index in `folder`; the first `add` makes it.

    A new index takes `model`, or the shipped one. An existing index always uses its own copy of the model
    that made it, and refuses any other.
    """

    def __init__(self, folder: PathLike, model: str | Path | None = None) -> None:
        self.folder = Path(folder)
        self._model = model
        self._last_finder: tuple[Snapshot, list[Path] | None, Finder] | None = None

    @cached_property
    def store(self) -> Store:
        store = Store(self.folder)
        if self._model is not None and fingerprint(find_model(self._model)) != store.model_fingerprint:
            raise VocableError(
                f"the index {self.folder} was made with another model than {self._model}:"
                " leave out --model, or use a new index folder"
            )
        return store

    def _model_on(self, device: str = "cpu") -> "_IndexModel":
        return _IndexModel(absolute(self.folder) / MODEL_FOLDER, self.store.model_fingerprint, device)

    @cached_property
    def _opened(self) -> tuple[Tokenizer, Packing]:
        return self._model_on().open()

    @property
    def tokenizer(self) -> Tokenizer:
        return self._opened[0]

    @property
    def _packing(self) -> Packing:
        return self._opened[1]

    def _create(self, model: Path) -> None:
        # A model that does not work must not be built into an index. This also loads all its parts.
        clock = (tokenizer := load_tokenizer(model)).clock
        tokenizer.encode(np.zeros(2 * clock.context + clock.hop, np.float32))
        Store.create(self.folder, model_files(model), wanted := fingerprint(model))
        if self.store.model_fingerprint == wanted:  # Another process may have made the index first.
            self._opened = tokenizer, Packing(tokenizer.codebooks)

    def add(
        self,
        audio: PathLike | Iterable[PathLike],
        progress: Progress | None = None,
        prune: bool = False,
        device: str = "cpu",
        ray: str | None = None,
    ) -> Report:
        """Index files and folders, taking only what is new or changed. Unusable files go in the report.

        `progress` is told the seconds of audio done and expected. `prune` drops recordings that are no longer on disk.
        The workers of the Ray cluster at the address `ray` must see the audio and the index at the same paths.
        """
        given = as_paths(audio)
        files = list(dict.fromkeys(map(absolute, walk(given, avoid=[self.folder]))))
        if not files:
            raise VocableError(f"there are no files in {', '.join(map(str, given)) or 'an empty list'}")
        device = device_name(device, ray)
        with needs_extras(), workers(ray, bool(ray) and device == "cuda", spare=2) as pool:
            if not holds_index(self.folder):
                model = find_model(self._model)
                if not any(map(os.path.exists, files)):
                    return Report(skipped=dict.fromkeys(files, "no such file or directory"))
                self._create(model)
            opened = self._opened if ray or device == "cpu" else self._model_on(device).open()
            try:
                opener = self._model_on(device) if ray else lambda: opened
                report = update(self.store, opener, opened[1].row_bytes, files, pool, progress)
            finally:
                Review(self.store).follow_recordings()
        if prune and report.missing:
            self.remove(report.missing)
            report.missing = []
        return report

    def merge(self, others: PathLike | Iterable[PathLike]) -> Report:
        """Copy in the recordings, terms and decisions of other indexes of the same model. They are not changed."""
        sources, report = [Index(folder, self._model) for folder in as_paths(others)], Report()
        members = [self, *sources] if holds_index(self.folder) else sources
        for other in members:
            if other.store.model_fingerprint != members[0].store.model_fingerprint:
                raise VocableError(
                    f"{other.folder} and {members[0].folder} have different models: index the audio again"
                )
        for other in sources:
            if not holds_index(self.folder):
                self._create(other._model_on().checked_folder())
            if absolute(other.folder) != absolute(self.folder):
                merge(self.store, other.store, self._packing.row_bytes, report)
                Review(self.store).absorb(Review(other.store))
                Review(self.store).follow_recordings()
        return report

    def search(
        self,
        query: QueryLike | Iterable[QueryLike],
        top: int | None = None,
        min_score: float | None = None,
        together: bool = False,
        tier: str | None = None,
        audio: PathLike | None = None,
        within: PathLike | Iterable[PathLike] | None = None,
        exhaustive: bool = False,
        ray: str | None = None,
    ) -> list[Hit]:
        """Each query's hits in turn, best first.

        A query is a file, a folder of them, a span (`"talk.wav@12.3-13.1"` or a `Span`), an `Audio`, a word list, or
        an annotation file, whose `tier` and `audio` can be named. With `together`, all are examples of one word.
        Without `min_score`, only sure hits are given.
        `within` limits the search to some files and folders. `exhaustive` scans every frame even of a large index.
        """
        if (top is not None and top < 1) or not 0 <= (min_score or 0) <= 1:
            raise VocableError("--top must be 1 or more, and --min-score must be from 0 to 1")
        roots = None if within is None else list(map(absolute, as_paths(within)))
        snapshot, finder = self._finder(roots)
        from vocable.index.queries import embed_queries

        given = list(query) if isinstance(query, Iterable) and not isinstance(query, str) else [query]
        usable = embed_queries(
            read_queries(given, together, tier, None if audio is None else Path(audio)), self.tokenizer
        )
        vectors, rate = [own for _, own in usable], self.tokenizer.clock.frame_rate
        min_score = default_min_score(finder.tape.length / rate) if min_score is None else min_score
        if ray is None:
            results = finder.find(vectors, self.tokenizer.calibration, top, min_score, exhaustive)
        else:
            snapshot, results = self._search_shards(ray, roots, vectors, top, min_score, exhaustive)
        hits = []
        for (asked, _), places in zip(usable, results, strict=True):
            for place in places:
                recording = snapshot.recordings[place.file]
                start, end = round(place.start / rate, 3), round(min(place.end / rate, recording.seconds), 3)
                hits.append(Hit(asked.name, recording.path, place.channel, start, end, place.score, asked.label))
        return hits

    def _finder(self, roots: list[Path] | None = None) -> tuple[Snapshot, "Finder"]:
        snapshot = self.store.snapshot(self._packing.row_bytes)
        if not snapshot.recordings:
            raise VocableError(f"the index {self.folder} is empty: add recordings with `vocable index`")
        from vocable.index.scan import Tape  # Indexing does not wait for Numba to load.
        from vocable.index.search import Finder

        if (last := self._last_finder) and last[:2] == (snapshot, roots):
            return snapshot, last[2]
        stretches = snapshot.stretches
        if roots is not None:
            stretches = stretches[np.isin(stretches["file"], list(self._under(roots, snapshot.recordings)))]
        finder = Finder(Tape(stretches, snapshot.segments, self._packing))
        self._last_finder = snapshot, roots, finder
        return snapshot, finder

    def _search_shards(
        self, address: str, roots: list[Path] | None, *settings: Any
    ) -> tuple[Snapshot, list[list["Found"]]]:
        from vocable.index.shards import ShardSearch

        job = ShardSearch(absolute(self.folder), self._model_on(), *settings)
        with needs_extras(), workers(address) as pool:
            while True:
                snapshot, finder = self._finder(roots)
                try:
                    return snapshot, job.over(snapshot, finder.tape.stretches, pool)
                except DamagedSegment:
                    # A compaction may have replaced a segment before a worker opened it.
                    if self._finder(roots)[0] is snapshot:
                        raise

    def _under(self, given: list[Path], recordings: dict[int, Recording]) -> dict[int, Path]:
        """A path that matches nothing is a slip, and is refused."""
        ordered = sorted((os.path.join(x.path, ""), number) for number, x in recordings.items())
        chosen: dict[int, Path] = {}
        for root in given:
            prefix = os.path.join(absolute(root), "")
            first, end = (bisect_left(ordered, (key,)) for key in (prefix, prefix + chr(sys.maxunicode)))
            if first == end:
                raise VocableError(f"the index {self.folder} holds nothing under {root}")
            chosen |= {number: recordings[number].path for _, number in ordered[first:end]}
        return chosen

    def recordings(self) -> list[Recording]:
        return list(self.store.recordings().values())

    def lengths(self) -> dict[Path, float]:
        """Each recording's seconds."""
        return {recording.path: recording.seconds for recording in self.recordings()}

    def warm_up(self) -> None:
        """Load the model, the kernels and the tokens now, so that the first search is as quick as the rest."""
        if self.store.recordings():
            self.tokenizer.embed(np.zeros(self.tokenizer.clock.sample_rate // 4, np.float32))
            self._finder()[1].find([self.tokenizer.codebooks[0][:10]], self.tokenizer.calibration, 1, 0)

    def remove(self, audio: PathLike | Iterable[PathLike]) -> list[Path]:
        """Take files, or all under a folder, out of the index and erase their tokens. The audio is not touched."""
        writer = Writer(self.store, self._packing.row_bytes)
        with writer_lock(self.folder):
            doomed = self._under(as_paths(audio), self.store.recordings())
            writer.remove(doomed)
            writer.tidy(thorough=True)
        Review(self.store).follow_recordings()
        return list(doomed.values())

    def compact(self) -> None:
        """Erase the tokens that files left behind when they were replaced."""
        writer = Writer(self.store, self._packing.row_bytes)
        with writer_lock(self.folder):
            writer.tidy(thorough=True)

    def verify(self, repair: bool = False) -> list[Path]:
        """Return the recordings whose tokens are damaged. `repair` drops them, so that `add` takes them again."""
        row_bytes = self._packing.row_bytes
        with writer_lock(self.folder) if repair else nullcontext():
            damaged = self.store.damaged_recordings(row_bytes)
            if repair:
                writer = Writer(self.store, row_bytes)
                writer.remove(damaged)
                writer.tidy(thorough=True)
        return list(damaged.values())

    def save(
        self, hits: Sequence[Hit], form: str, out: PathLike, overwrite: bool = False, protect: Iterable[PathLike] = ()
    ) -> list[Path]:
        """Write hits as tsv, csv, jsonl or kwslist to a file, or as eaf, textgrid, audacity or clips to a folder."""
        from vocable.formats.results import write_hits

        if absolute(Path(out)).is_relative_to(absolute(self.folder)):
            raise VocableError(f"{out} is inside the index: choose another --out")
        return write_hits(hits, form, Path(out), self.lengths(), overwrite, as_paths(protect))
