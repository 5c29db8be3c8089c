"""The verbs that make, search and keep an index."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Exit, Option, Typer

import vocable
from vocable.cli import output
from vocable.cli.options import (
    AudioArgument,
    FormatOption,
    IndexOption,
    ModelOption,
    OutOption,
    OverwriteOption,
    RayOption,
)
from vocable.cli.output import counted, near, say
from vocable.values.defaults import DEFAULT_PORT, FolderFormat
from vocable.values.errors import VocableError

if TYPE_CHECKING:
    from vocable.values.spans import Hit

verbs = Typer()


def _chosen_format(form: str | None, out: Path | None, overwrite: bool) -> str:
    """Settled before the search, so that a slip costs no time."""
    if form is None and out is not None:
        form = out.suffix.lower().removeprefix(".")
        if form not in ("tsv", "csv", "jsonl"):
            raise VocableError(f"say what to write to {out} with --format")
    if form in get_args(FolderFormat):
        if out is None or out.is_file() or out.suffix.lower() in (".eaf", ".textgrid", ".txt", ".wav"):
            raise VocableError(f"--format {form} writes a file for each recording or hit: name a folder with --out")
    elif out is not None and out.is_file() and not overwrite:
        raise VocableError(f"{out} exists: choose another --out, or pass --overwrite")
    if form == "table" and out is not None:
        raise VocableError("a table is for the terminal: with --out, choose another --format")
    return form or "table"


def _deliver(
    index: "vocable.Index", hits: Sequence["Hit"], form: str, out: Path | None, overwrite: bool, inputs: Sequence[str]
) -> None:
    if out is not None:
        written = index.save(hits, form, out, overwrite, inputs)
        if sys.stderr.isatty():
            say(f"Wrote {counted(len(hits), 'hit')} to {counted(len(written), 'file')}: {out}")
    elif form == "table":
        output.print_hits(hits)
    else:
        from vocable.formats.listings import LISTINGS

        sys.stdout.write(LISTINGS[form](hits))


@verbs.command()
def demo() -> None:
    """Search a small shipped archive for a word in another voice."""
    from vocable.api.demo import ARCHIVE, QUERY, transcripts

    said = transcripts()
    say(f'Searching {len(said)} recordings for "{QUERY.stem}", spoken in another voice.')
    rows = [(x.file.name, f"{x.start:.2f}", f"{x.end:.2f}", f"{x.score:.3f}", said[x.file]) for x in vocable.demo()]
    output.print_table(("file", "start", "end", "score", "what it says (not used by the search)"), rows)
    say(f"The recordings are in {near(ARCHIVE)}. For your own: vocable index FOLDER --index my.index")


@verbs.command()
def index(
    audio: AudioArgument,
    folder: IndexOption,
    model: ModelOption = None,
    prune: Annotated[bool, Option("--prune", help="Drop every recording that is no longer on disk.")] = False,
    device: Annotated[str, Option(help="cpu, or cuda, which needs PyTorch.")] = "cpu",
    ray: RayOption = None,
) -> None:
    """Add recordings to an index. A second run takes only what changed or moved.

    \b
    Example:
      vocable index interviews/ talk.mp4 --index my.index
    """
    with output.audio_progress("Indexing") as progress:
        report = vocable.Index(folder, model).add(audio, progress, prune, device, ray)
    output.print_report(report, "Indexed")
    if not report.holds_any:
        raise Exit(1)


@verbs.command()
def search(
    folder: IndexOption,
    queries: Annotated[
        list[str] | None, Argument(metavar="QUERY...", help="Files, folders, spans, annotations, word lists.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="WORD", help="An English word or phrase, to be spoken and sought.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", help="At most this many hits for each query.")] = None,
    min_score: Annotated[
        float | None,
        Option(metavar="P", help="The lowest score to show, 0 to 1. [default: 0.8, less for under 20 minutes]"),
    ] = None,
    form: FormatOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    together: Annotated[bool, Option("--together", help="The queries are examples of one word.")] = False,
    tier: Annotated[str | None, Option(metavar="NAME", help="The tier of an ELAN file or TextGrid.")] = None,
    audio: Annotated[Path | None, Option(metavar="FILE", help="The recording that the annotations describe.")] = None,
    within: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Search only this file or folder.", readable=False)
    ] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Scan every frame, even of a large index.")] = False,
    model: ModelOption = None,
    ray: RayOption = None,
) -> None:
    """Find every place where a word is spoken.

    \b
    Examples:
      vocable search word.wav --index my.index
      vocable search talk.wav@12.3-13.1 --index my.index --top 20 --min-score 0
      vocable search --text "harvest" --index my.index
      vocable search a.wav b.wav --together --index my.index --format tsv
      vocable search notes.eaf --tier words --index my.index --format eaf --out hits/
    """
    chosen, library = _chosen_format(form, out, overwrite), vocable.Index(folder, model)
    if not (queries or text):
        raise VocableError("give a recording of the word, or type it with --text")
    _ = library.store  # A wrong index is refused before any word is spoken.
    hits = library.search(
        [*(queries or ()), *(vocable.spoken_query(typed) for typed in text or ())],
        top,
        min_score,
        together,
        tier,
        audio,
        within,
        exhaustive,
        ray,
    )
    _deliver(library, hits, chosen, out, overwrite, queries or ())
    if (not hits or min_score is None) and (chosen == "table" or sys.stderr.isatty()):
        shown = "Only sure hits are shown" if hits else "No hit scores high enough"
        say(f"{shown}. For the best places, sure or not: --top 20 --min-score 0")


@verbs.command()
def serve(
    folder: IndexOption,
    host: Annotated[str, Option(help="Any address but this computer's own needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = DEFAULT_PORT,
    token: Annotated[str | None, Option(envvar="VOCABLE_TOKEN", help="The secret that clients must give.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="Another host name to answer to.")] = None,
) -> None:
    """Serve the page for listening and reviewing, and its JSON API.

    \b
    Example:
      vocable serve --index my.index
    """
    vocable.serve(vocable.Index(folder), host, port, token, allow_host or ())


@verbs.command()
def export(
    folder: IndexOption, form: FormatOption = None, out: OutOption = None, overwrite: OverwriteOption = False
) -> None:
    """Write the hits that were accepted on the page.

    \b
    Example:
      vocable export --index my.index --format eaf --out reviewed/
    """
    chosen, library = _chosen_format(form, out, overwrite), vocable.Index(folder)
    if not (hits := vocable.Reviewer(library).accepted()):
        raise VocableError(f"no hit has been accepted yet: review some with `vocable serve --index {folder}`")
    _deliver(library, hits, chosen, out, overwrite, ())


@verbs.command()
def info(folder: IndexOption) -> None:
    """List the recordings in an index.

    \b
    Example:
      vocable info --index my.index
    """
    recordings = vocable.Index(folder).recordings()
    rows = [
        (near(x.path), x.channels, output.duration(x.seconds), "" if x.path.exists() else "missing") for x in recordings
    ]
    output.print_table(("file", "channels", "length", ""), rows)
    print(f"{counted(len(rows), 'recording')}, {output.duration(sum(x.seconds for x in recordings))}")


@verbs.command()
def remove(
    audio: AudioArgument,
    folder: IndexOption,
) -> None:
    """Take recordings out of an index. The audio files stay.

    \b
    Example:
      vocable remove interviews/2019/ --index my.index
    """
    print(f"Removed {counted(len(vocable.Index(folder).remove(audio)), 'recording')} from the index.")


@verbs.command()
def merge(
    others: Annotated[list[Path], Argument(metavar="OTHER...", help="Indexes of the same model.")], folder: IndexOption
) -> None:
    """Copy other indexes, with their terms and decisions, into one.

    \b
    Example:
      vocable merge north.index south.index --index all.index
    """
    output.print_report(vocable.Index(folder).merge(others), "Merged")


@verbs.command()
def compact(folder: IndexOption) -> None:
    """Erase the tokens of files that were replaced.

    \b
    Example:
      vocable compact --index my.index
    """
    vocable.Index(folder).compact()


@verbs.command()
def verify(
    folder: IndexOption,
    repair: Annotated[bool, Option("--repair", help="Drop damaged recordings, to be indexed again.")] = False,
) -> None:
    """Check every byte of an index's tokens.

    \b
    Example:
      vocable verify --index my.index --repair
    """
    damaged = vocable.Index(folder).verify(repair)
    for path in damaged:
        print(output.printable(path))
    if damaged and not repair:
        raise VocableError(
            f"the tokens of {counted(len(damaged), 'recording')} are damaged: add --repair, then index again"
        )
    say(f"Dropped {counted(len(damaged), 'recording')}: index them again." if damaged else "The index is sound.")
