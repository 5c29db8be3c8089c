"""A search that needs nothing but the package."""

from pathlib import Path

from vocable.api.arguments import scratch_folder
from vocable.api.library import Index
from vocable.values.spans import Hit

DEMO = Path(__file__).parents[1] / "shipped" / "demo"
ARCHIVE, QUERY = DEMO / "archive", DEMO / "forward.flac"


def demo() -> list[Hit]:
    """Index the shipped recordings of one voice, and search them for "forward" in another."""
    with scratch_folder() as folder:
        index = Index(folder)
        index.add(ARCHIVE)
        return index.search(QUERY)


def transcripts() -> dict[Path, str]:
    """What each demo recording says. Search never reads this."""
    rows = (line.split("\t") for line in (DEMO / "transcripts.tsv").read_text(encoding="utf-8").splitlines())
    return {(ARCHIVE / name).resolve(): text for name, text in rows}
