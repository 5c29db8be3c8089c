"""The study of training language."""

from pathlib import Path
from typing import TYPE_CHECKING

from vocable.api.arguments import PathLike, device_name, needs_extras
from vocable.audio.files import absolute
from vocable.study.report import write_report
from vocable.study.results import Sensitivity, read_results, sensitivities
from vocable.values.defaults import STUDY_BASELINE
from vocable.values.errors import VocableError
from vocable.values.workers import processes, workers

if TYPE_CHECKING:
    from vocable.study.run import Outlook, Run


def _opened(study: PathLike, data: PathLike, out: PathLike | None, device: str) -> "Run":
    from vocable.study.run import Run
    from vocable.study.steps import Place

    folder = Path("runs", Path(study).stem) if out is None else Path(out)
    return Run(Path(study), Place(absolute(Path(data)), absolute(folder), device))


def plan_study(study: PathLike, data: PathLike = "corpora", out: PathLike | None = None) -> "Outlook":
    """Check a study file, and list its steps and its missing corpora. Nothing is written."""
    with needs_extras():
        return _opened(study, data, out, "cpu").outlook()


def run_study(
    study: PathLike,
    data: PathLike = "corpora",
    out: PathLike | None = None,
    jobs: int = 1,
    device: str = "auto",
    ray: str | None = None,
) -> Path:
    """Do the steps that `out` does not hold yet, `jobs` at a time or on a Ray cluster. Returns the results' table."""
    device = device_name(device, ray)
    with needs_extras():
        run = _opened(study, data, out, device)
        with workers(ray, device == "cuda") if ray else processes(jobs) as pool:
            return run.finish(pool)


def report_study(results: PathLike, baseline: str = STUDY_BASELINE, html: PathLike | None = None) -> list[Sensitivity]:
    """Each condition's coefficient of variation across languages, for each task."""
    if html is not None and Path(html).suffix.lower() not in (".html", ".htm"):
        raise VocableError(f"the report {html} must end in .html")
    table = read_results(Path(results))
    if html is not None:
        write_report(Path(html), table, baseline)
    return sensitivities(table, baseline)
