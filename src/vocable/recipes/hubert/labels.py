"""A label for every 20 ms of a corpus, in one file. Memory does not grow with the corpus."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vocable.data.bank import FRAME_RATE, HOP
from vocable.models.backbones import SPECTRA, Backbone
from vocable.models.representation import WINDOW, Representation
from vocable.nn.quantizers import kmeans, nearest
from vocable.recipes.hubert.config import Labels
from vocable.recipes.hubert.corpus import Clip, Corpus
from vocable.values.errors import VocableError
from vocable.values.folders import atomic, name_from
from vocable.values.model_folders import find_model, fingerprint

log = logging.getLogger(__name__)
_FRAMES_FOR_EACH_CLUSTER, _MOST_FRAMES = 200, 400_000
_SPARE_SECONDS = 0.06  # Toolkits differ by a few frames in how they treat a recording's ends.
LabelArray = NDArray[np.uint16]


def _clustered(clips: Sequence[Clip], source: Representation, labels: Labels) -> Iterator[LabelArray]:
    """Centres are fitted on random windows from all over the corpus, and then it is labelled clip by clip."""

    def frames_of(clip: Clip, first: int, count: int) -> Tensor:
        frames = source(clip.waveform(first, count)[None])[0]
        return F.layer_norm(frames.T, frames.shape[:1]).T if labels.standardise else frames

    random, lengths, parts = np.random.default_rng(0), np.array([clip.frames for clip in clips]), []
    wanted = min(labels.clusters * _FRAMES_FOR_EACH_CLUSTER, _MOST_FRAMES, int(lengths.sum()))
    gap = min(lengths.sum() // wanted, FRAME_RATE)  # A large corpus gives few frames from many windows.
    for number in random.choice(len(clips), min(wanted, 100 * len(clips)), p=lengths / lengths.sum()):
        count = min(clips[number].frames, WINDOW // HOP)
        frames = frames_of(clips[number], int(random.integers(clips[number].frames - count + 1)), count)
        parts.append(frames[random.integers(min(gap, count)) :: gap].clone())
        if (wanted := wanted - len(parts[-1])) <= 0:
            break
    torch.manual_seed(0)
    scale = (sample := torch.cat(parts)).std(dim=0) + 1e-6
    centres = kmeans(sample / scale, labels.clusters, 25)
    for clip in clips:
        bounds = np.linspace(0, clip.frames, -(-clip.frames * HOP // WINDOW) + 1).astype(int).tolist()
        for first, end in pairwise(bounds):
            yield nearest(frames_of(clip, first, end - first) / scale, centres).cpu().numpy().astype(np.uint16)


def _given(path: Path, labels: Labels, corpus: Corpus) -> Iterator[LabelArray]:
    by_line = {line: list(clips) for line, clips in groupby(corpus.clips, lambda clip: clip.line)}
    with open(path, "rb") as file:
        if (count := sum(1 for _ in file)) != corpus.lines:
            raise VocableError(f"{path} has {count} lines of labels, for {corpus.lines} utterances")
        file.seek(0)
        rows = ((own, number, row) for number, row in enumerate(file) for own in by_line.get(number, ()))
        for clip, line, text in rows:
            if not all(x.isdigit() and int(x) < labels.clusters for x in text.split()):
                raise VocableError(f"{path}, line {line + 1}: labels must run from 0 to {labels.clusters - 1}")
            given, seconds = np.array(text.split(), np.uint16), clip.frames / FRAME_RATE
            if not len(given) or abs(len(given) / labels.rate - seconds) > _SPARE_SECONDS:
                raise VocableError(
                    f"{path}, line {line + 1}: {len(given)} labels at {labels.rate:g} Hz do not fit the {seconds:.2f} s"
                    f" of {clip.utterance.span}; check `rate`, and the order of the lines"
                )
            yield given.take((np.arange(clip.frames) * labels.rate / FRAME_RATE).astype(int), mode="clip")


def label_corpus(corpus: Corpus, labels: Labels, data: Path, cache: Path, device: str) -> list[LabelArray]:
    """[frame] for each clip, still on disk."""
    if labels.file:
        with open(data / labels.file, "rb") as file:
            origin = hashlib.file_digest(file, "sha256").hexdigest()
    else:
        origin = labels.model if labels.model in SPECTRA else fingerprint(find_model(labels.model))
    facts = corpus.names, origin, labels.clusters, labels.layer, labels.standardise, labels.rate
    path = cache / f"labels-{name_from(facts)}.u16"
    if not path.exists():
        log.info("Labelling with %s", labels.file or labels.model)
        if labels.file:
            pieces = _given(data / labels.file, labels, corpus)
        else:
            pieces = _clustered(corpus.clips, Backbone(labels.model, labels.layer).open(device), labels)
        with atomic(path) as scratch, open(scratch, "wb") as target:
            target.writelines(piece.astype("<u2").tobytes() for piece in pieces)
    return np.split(np.asarray(np.memmap(path, "<u2", "r")), np.cumsum([clip.frames for clip in corpus.clips[:-1]]))
