"""Corpus folders as their publishers lay them out."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocable.audio.files import absolute, walk
from vocable.formats.tables import read_table, read_text
from vocable.values.errors import VocableError
from vocable.values.folders import atomic
from vocable.values.spans import Span

log = logging.getLogger(__name__)
_MANIFEST = [
    ("path", "file", "audio", "filename", "file name", "audio path", "audio filepath", "wav"),
    ("text", "sentence", "transcript", "transcription"),
    ("speaker", "speaker id", "client id"),
]


@dataclass(frozen=True)
class Utterance:
    """An audio file, or the `part` of it that a corpus calls `label`."""

    file: Path
    text: str = ""
    speaker: str = ""
    part: Span | None = None
    label: str = ""

    @property
    def span(self) -> Span:
        return self.part or Span(self.file)

    @property
    def name(self) -> str:
        """By which word times refer to it, and after which files made from it are called."""
        return self.label or self.file.stem

    def absolute(self) -> "Utterance":
        file = absolute(self.file)
        return replace(self, file=file, part=self.part and replace(self.part, file=file))

    def facts(self) -> tuple[object, ...]:
        """They change with its content, and stay when its corpus moves."""
        name = Path(str(self.span)).name + (f"#{self.span.channel}" if self.span.channel else "")
        return name, self.file.exists() and self.file.stat().st_size, self.text, self.speaker


def _keyed_lines(path: Path) -> dict[str, str]:
    rows = (line.split(maxsplit=1) for line in read_text(path).splitlines())
    return {row[0]: row[-1].strip() if len(row) > 1 else "" for row in rows if row}


def _librispeech(folder: Path) -> Iterator[Utterance]:
    texts = {name: text for path in folder.rglob("[0-9]*.trans.txt") for name, text in _keyed_lines(path).items()}
    for file in walk([folder]):
        if file.suffix == ".flac":
            yield Utterance(file, texts.get(file.stem, ""), file.stem.split("-")[0])
        elif file.suffix.lower() != ".txt":
            yield Utterance(file)


def _common_voice(path: Path) -> Iterator[Utterance]:
    table = path / "validated.tsv" if path.is_dir() else path
    for row in csv.DictReader(read_text(table).split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE, restval=""):
        yield Utterance(table.parent / "clips" / row["path"], row["sentence"], row["client_id"])


def _ljspeech(folder: Path) -> Iterator[Utterance]:
    for name, *texts in (line.split("|") for line in read_text(folder / "metadata.csv").split("\n") if line.strip()):
        yield Utterance(folder / "wavs" / f"{name.removesuffix('.wav')}.wav", texts[-1] if texts else "", folder.name)


def _beside(listing: Path, entry: str) -> Path:
    """A toolkit's relative path starts where its scripts ran: here, or at most three folders above its listing."""
    places = [folder / entry for folder in (Path(), *listing.absolute().parents[:4])]
    return next((place for place in places[1:] + places[:1] if place.exists()), places[0])


def _kaldi(folder: Path) -> Iterator[Utterance]:
    tables = (folder / name for name in ("text", "utt2spk", "segments"))
    texts, speakers, segments = (_keyed_lines(path) if path.exists() else {} for path in tables)
    files = {}
    for name, entry in _keyed_lines(folder / "wav.scp").items():
        if entry.endswith("|"):
            raise VocableError(f"{folder / 'wav.scp'}: {name} is a shell command, which Vocable never runs")
        files[name] = _beside(folder / "wav.scp", entry)
        if not segments:
            yield Utterance(files[name], texts.get(name, ""), speakers.get(name, ""), label=name)
    for name, entry in segments.items():
        recording, start, end, *channel = entry.split()
        times = float(start), None if float(end) == -1 else float(end)
        if times[1] is not None and times[1] <= times[0]:
            log.warning("skipped %s in %s: it does not end after it starts", name, folder / "segments")
            continue
        part = Span(files[recording], *times, int(channel[0]) + 1 if channel else None)
        yield Utterance(part.file, texts.get(name, ""), speakers.get(name, ""), part, name)


def write_kaldi(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Each utterance is numbered, and is a recording of its own."""
    tables: dict[str, list[str]] = {"wav.scp": [], "segments": [], "text": [], "utt2spk": []}
    for number, utterance in enumerate(utterances):
        span, name = utterance.span, f"{number:08d}"
        channel = f" {span.channel - 1}" if span.channel else ""
        cells = (
            span.file,
            f"{name} {span.start:.3f} {span.end or -1:.3f}{channel}",
            " ".join(utterance.text.split()),
            utterance.speaker,
        )
        for lines, cell in zip(tables.values(), cells, strict=True):
            lines.append(f"{name} {cell}\n")
    for table, lines in tables.items():
        with atomic(folder / table) as scratch:
            scratch.write_text("".join(lines), encoding="utf-8")


def _fairseq(table: Path) -> Iterator[Utterance]:
    root, *rows = read_text(table).rstrip("\n").split("\n")
    words = table.with_suffix(".wrd")
    texts = read_text(words).removesuffix("\n").split("\n") if words.exists() else [""] * len(rows)
    if len(texts) != len(rows):
        raise VocableError(f"{words} has {len(texts)} lines for the {len(rows)} rows of {table}")
    folder = _beside(table, root.strip())
    return (Utterance(folder / row.split("\t")[0], text) for row, text in zip(rows, texts, strict=True))


def read_lhotse(manifest: Path, text_of: Callable[[Any], str | None] = lambda own: own.text) -> Iterator[Utterance]:
    """Lhotse only parses. Its loaders would run a source that is a command, and fetch one that is a URL."""
    import lhotse

    try:
        cuts = list(lhotse.serialization.load_manifest_lazy_or_eager(manifest.absolute()) or ())
    except Exception as error:  # Lhotse asserts, and passes on whatever its parsers raise.
        raise ValueError(str(error).partition("\n")[0]) from error
    for cut in cuts:
        if not isinstance(cut, lhotse.MonoCut | lhotse.MultiCut) or not cut.recording or cut.recording.transforms:
            raise VocableError(
                f"{manifest}: {cut.id} is not a plain cut of a recording; a manifest of such cuts is needed"
            )
        for own in cut.supervisions or [lhotse.SupervisionSegment(cut.id, "", 0, cut.duration, cut.channel)]:
            channels = own.channel if isinstance(own.channel, list) else [own.channel]
            source = next((x for x in cut.recording.sources if set(channels) <= set(x.channels)), None)
            if source is None or source.type != "file":
                raise VocableError(
                    f"{manifest}: the audio of {cut.id} is not one file; commands and URLs are never used"
                )
            file = _beside(manifest, str(source.source))
            channel = source.channels.index(channels[0]) + 1 if len(channels) == 1 < len(source.channels) else None
            # A supervision's times count from its cut. Its text is of all of it, even where it overhangs the cut.
            part = Span(file, max(round(cut.start + own.start, 6), 0), round(cut.start + own.end, 6), channel)
            whole = not part.start and channel is None and (part.end or 0) >= cut.recording.duration - 1e-6
            yield Utterance(file, text_of(own) or "", own.speaker or "", None if whole else part, own.id)


def _speech_commands(folder: Path) -> Iterator[Utterance]:
    for file in sorted(folder.glob("[!_]*/[!.]*.wav")):
        yield Utterance(file, file.parent.name, file.stem.split("_")[0])


def _manifest(table: Path) -> Iterator[Utterance]:
    for row in read_table(table / "metadata.csv" if table.is_dir() else table, _MANIFEST, required=1):
        if not row.file("path").is_file():
            raise row.error(f"there is no file {row.file('path')}")
        yield Utterance(row.file("path"), row.cells["text"], row.cells["speaker"])


def _plain_folder(folder: Path) -> Iterator[Utterance]:
    return map(Utterance, walk([folder]))


LAYOUTS: dict[str, Callable[[Path], Iterator[Utterance]]] = {
    "librispeech": _librispeech,
    "common-voice": _common_voice,
    "ljspeech": _ljspeech,
    "kaldi": _kaldi,
    "fairseq": _fairseq,
    "lhotse": read_lhotse,
    "speech-commands": _speech_commands,
    "manifest": _manifest,
    "folder": _plain_folder,
}


def layout_of(path: Path) -> str:
    """A corpus is known by the files that its layout requires. Anything else is plain audio."""
    if path.is_file():
        if path.name.lower().endswith((".jsonl", ".jsonl.gz", ".json", ".json.gz")):
            return "lhotse"
        if path.suffix.lower() not in (".csv", ".tsv"):
            return "folder"
        first, second, *_ = *read_text(path).split("\n", 2), ""
        if first.startswith("client_id\t") and (path.parent / "clips").is_dir():
            return "common-voice"
        return "fairseq" if "\t" not in first.strip() and re.fullmatch(r"[^\t]+\t\d+\s*", second) else "manifest"
    if (path / "wav.scp").exists():
        return "kaldi"
    if (path / "validated.tsv").exists() and (path / "clips").exists():
        return "common-voice"
    if (path / "metadata.csv").exists() and (path / "wavs").exists():
        return "ljspeech" if "|" in read_text(path / "metadata.csv").partition("\n")[0] else "manifest"
    return "librispeech" if any(file.name.endswith(".trans.txt") for file in walk([path])) else "folder"


def read_corpus(folder: Path, layout: str | None = None) -> list[Utterance]:
    layout = layout or layout_of(folder)
    if layout not in LAYOUTS:
        raise VocableError(f"unknown corpus layout {layout!r}: choose from {', '.join(LAYOUTS)}")
    if not folder.exists():
        raise VocableError(f"the corpus {folder} is missing")
    try:
        utterances = list(LAYOUTS[layout](folder))
    except (OSError, KeyError, ValueError) as error:
        raise VocableError(f"{folder} cannot be read as a {layout} corpus: {error}") from error
    if not utterances:
        raise VocableError(f"{folder} holds no {layout} recordings")
    return utterances
