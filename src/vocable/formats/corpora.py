"""Corpus folders as their publishers lay them out."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vocable.audio.files import walk
from vocable.formats.tables import read_table, read_text
from vocable.values.errors import VocableError

_MANIFEST = [
    ("path", "file", "audio", "filename", "file name"),
    ("text", "sentence", "transcript", "transcription"),
    ("speaker", "speaker id", "client id"),
]


@dataclass(frozen=True)
class Utterance:
    """One audio file. Its stem is the name by which word times refer to it."""

    file: Path
    text: str = ""
    speaker: str = ""


def _keyed_lines(path: Path) -> dict[str, str]:
    rows = (line.split(maxsplit=1) for line in read_text(path).splitlines())
    return {row[0]: row[-1].strip() if len(row) > 1 else "" for row in rows if row}


def _librispeech(folder: Path) -> Iterator[Utterance]:
    texts = {name: text for path in folder.rglob("[0-9]*.trans.txt") for name, text in _keyed_lines(path).items()}
    for file in walk([folder]):
        if file.suffix == ".flac":
            yield Utterance(file, texts.get(file.stem, ""), file.stem.split("-")[0])


def _common_voice(folder: Path) -> Iterator[Utterance]:
    with open(folder / "validated.tsv", encoding="utf-8-sig", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE):
            yield Utterance(folder / "clips" / row["path"], row["sentence"], row["client_id"])


def _kaldi(folder: Path) -> Iterator[Utterance]:
    if (folder / "segments").exists():
        raise VocableError(f"{folder} has a segments file: training takes one audio file for each utterance")
    texts, speakers = (_keyed_lines(path) if path.exists() else {} for path in (folder / "text", folder / "utt2spk"))
    for name, entry in _keyed_lines(folder / "wav.scp").items():
        if entry.endswith("|"):
            raise VocableError(f"{folder / 'wav.scp'}: {name} is a shell command, which Vocable never runs")
        yield Utterance(folder.parent / entry, texts.get(name, ""), speakers.get(name, ""))


def _speech_commands(folder: Path) -> Iterator[Utterance]:
    for file in sorted(folder.glob("[!_]*/[!.]*.wav")):
        yield Utterance(file, file.parent.name, file.stem.split("_")[0])


def _manifest(table: Path) -> Iterator[Utterance]:
    for row in read_table(table, _MANIFEST, required=2):
        if not row.file("path").is_file():
            raise row.error(f"there is no file {row.file('path')}")
        yield Utterance(row.file("path"), row.cells["text"], row.cells["speaker"])


def _plain_folder(folder: Path) -> Iterator[Utterance]:
    return map(Utterance, walk([folder]))


LAYOUTS: dict[str, Callable[[Path], Iterator[Utterance]]] = {
    "librispeech": _librispeech,
    "common-voice": _common_voice,
    "kaldi": _kaldi,
    "speech-commands": _speech_commands,
    "manifest": _manifest,
    "folder": _plain_folder,
}


def read_corpus(folder: Path, layout: str) -> list[Utterance]:
    if layout not in LAYOUTS:
        raise VocableError(f"unknown corpus layout {layout!r}: choose from {', '.join(LAYOUTS)}")
    if not folder.exists():
        raise VocableError(f"the corpus {folder} is missing")
    try:
        utterances = list(LAYOUTS[layout](folder))
    except (OSError, KeyError, UnicodeError) as error:
        raise VocableError(f"{folder} cannot be read as a {layout} corpus: {error}") from error
    if not utterances:
        raise VocableError(f"{folder} holds no {layout} recordings")
    return utterances
