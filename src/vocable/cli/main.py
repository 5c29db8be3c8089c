"""The verbs."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import vocable
from vocable.cli import output
from vocable.cli.output import counted, near, say
from vocable.values.defaults import DEFAULT_MIN_SCORE, DEFAULT_PORT, FileFormat
from vocable.values.errors import VocableError

if TYPE_CHECKING:
    from vocable.values.spans import Hit

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich takes longer to load than all the rest of --help.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

IndexOption = Annotated[Path, Option("--index", metavar="DIR", help="The index's folder.")]
ModelOption = Annotated[str | None, Option(metavar="M", help="A shipped name, a folder or a Hugging Face id.")]
FormatOption = Annotated[
    Literal["table", FileFormat] | None,
    Option(
        "--format",
        metavar="F",
        case_sensitive=False,
        help="table (the default), tsv, csv, jsonl or kwslist; or, into a folder, eaf, textgrid, audacity or clips.",
    ),
]
OutOption = Annotated[Path | None, Option(metavar="PATH", help="Write to this file or folder.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace results that are already there.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vocable {version('vocable')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    """Search untranscribed recordings, in any language, by a spoken example.

    \b
    Examples:
      vocable demo
      vocable index recordings/ --index my.index
      vocable search word.wav --index my.index
      vocable serve --index my.index
    """


def _chosen_format(form: str | None, out: Path | None, overwrite: bool) -> str:
    """Settled before the search, so that a slip costs no time."""
    if form is None and out is not None:
        form = out.suffix.lower().removeprefix(".")
        if form not in ("tsv", "csv", "jsonl"):
            raise VocableError(f"say what to write to {out} with --format")
    if form in ("eaf", "textgrid", "audacity", "clips"):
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


@app.command()
def demo() -> None:
    """Search a small shipped archive for a word in another voice."""
    from vocable.api.demo import ARCHIVE, MIN_SCORE, QUERY, transcripts

    said = transcripts()
    say(f'Searching {len(said)} recordings for "{QUERY.stem}", spoken in another voice (--min-score {MIN_SCORE}).')
    rows = [(x.file.name, f"{x.start:.2f}", f"{x.end:.2f}", f"{x.score:.3f}", said[x.file]) for x in vocable.demo()]
    output.print_table(("file", "start", "end", "score", "what it says (not used by the search)"), rows)
    say(f"The recordings are in {near(ARCHIVE)}. For your own: vocable index FOLDER --index my.index")


@app.command()
def index(
    audio: Annotated[list[Path], Argument(metavar="AUDIO...", help="Files and folders.", readable=False)],
    folder: IndexOption,
    model: ModelOption = None,
    prune: Annotated[bool, Option("--prune", help="Drop every recording that is no longer on disk.")] = False,
) -> None:
    """Add recordings to an index. A second run takes only what changed or moved.

    \b
    Example:
      vocable index interviews/ talk.mp4 --index my.index
    """
    with output.audio_progress() as progress:
        report = vocable.Index(folder, model).add(audio, progress, prune)
    output.print_report(report)
    if not report.holds_any:
        raise typer.Exit(1)


@app.command()
def search(
    queries: Annotated[list[str], Argument(metavar="QUERY...", help="Files, folders, spans, annotations, word lists.")],
    folder: IndexOption,
    top: Annotated[int | None, Option(metavar="N", help="At most this many hits for each query.")] = None,
    min_score: Annotated[float, Option(metavar="P", help="The lowest score to show, 0 to 1.")] = DEFAULT_MIN_SCORE,
    form: FormatOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    together: Annotated[bool, Option("--together", help="The queries are examples of one word.")] = False,
    tier: Annotated[str | None, Option(metavar="NAME", help="The tier of an ELAN file or TextGrid.")] = None,
    audio: Annotated[Path | None, Option(metavar="FILE", help="The recording that the annotations describe.")] = None,
    model: ModelOption = None,
) -> None:
    """Find every place where a word is spoken.

    \b
    Examples:
      vocable search word.wav --index my.index
      vocable search talk.wav@12.3-13.1 --index my.index --top 20 --min-score 0
      vocable search a.wav b.wav --together --index my.index --format tsv
      vocable search notes.eaf --tier words --index my.index --format eaf --out hits/
    """
    chosen, library = _chosen_format(form, out, overwrite), vocable.Index(folder, model)
    hits = library.search(queries, top, min_score, together, tier, audio)
    _deliver(library, hits, chosen, out, overwrite, queries)
    if not hits and (chosen == "table" or sys.stderr.isatty()):
        say(f"No hit scores {min_score:g} or more. To see the nearest misses: --top 10 --min-score 0")


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
def remove(
    audio: Annotated[list[Path], Argument(metavar="AUDIO...", help="Files and folders.", readable=False)],
    folder: IndexOption,
) -> None:
    """Take recordings out of an index. The audio files stay.

    \b
    Example:
      vocable remove interviews/2019/ --index my.index
    """
    print(f"Removed {counted(len(vocable.Index(folder).remove(audio)), 'recording')} from the index.")


@app.command()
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


@app.command()
def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A TOML file, or search-fast or search-paper.")],
    data: Annotated[Path, Option(metavar="DIR", help="The folder that holds the recipe's corpora.")] = Path("corpora"),
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For checkpoints and the model. [default: runs/RECIPE]")
    ] = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="For prepared corpora. [default: OUT/cache]")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Train a model. Run it again to go on after a stop.

    \b
    Examples:
      vocable train search-fast --data corpora/
      torchrun --nproc-per-node 4 -m vocable train my-recipe.toml
    """
    logging.getLogger("vocable").setLevel(logging.INFO)
    print(vocable.train(recipe, data, out, cache, device))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Piped results are the same bytes on every system, whatever its code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    notices = logging.getLogger("vocable")
    notices.addHandler(_Notices())
    notices.propagate = False  # Some libraries give the root logger a handler of its own.
    # Vocable runs one stream on each core; a BLAS pool beside them would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="vocable")
    except (VocableError, OSError) as error:
        cause = (
            f"{error.filename or ''}: {error.strerror}".removeprefix(": ")
            if isinstance(error, OSError) and error.strerror
            else error
        )
        say(f"vocable: {cause}")
        sys.exit(1)
