"""The `eval` command: runs a log, and writes and prints what it found."""

import asyncio
import json
from itertools import count
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from cag_serve.commands.evaluation.comparison import RunComparison, compare
from cag_serve.commands.evaluation.results import Grade, Run
from cag_serve.commands.evaluation.running import Trial, run_log
from cag_serve.commands.logs import Row
from cag_serve.commands.outputs import make_way_for, write_page
from cag_serve.core.errors import StartError

REGRESSION = 3  # the exit status; 1 is an error, and 2 a misspelt command
MOST_UNGRADED = 0.2  # of the replies; past this, a run proves nothing


def evaluate(
    rows: list[Row], log: Path, trial: Trial, out: Path | None, against: Path | None, as_json: bool
) -> int:
    """Returns the exit status."""
    earlier = _earlier_run(against, rows) if against else None
    data, page = _new_files(out)
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Asking and grading", total=len(rows))
        run = asyncio.run(run_log(rows, log.name, trial, lambda n: progress.advance(task, n)))
    comparison = compare(earlier, run, str(against)) if earlier else None
    if earlier and earlier.grader != run.grader:
        run.warnings.append(f"The earlier run had another grader, {earlier.grader}.")

    found = run.model_dump(mode="json")
    found["comparison"] = comparison and comparison.model_dump(mode="json")
    if data.exists() or page.exists():  # another run has taken the name meanwhile
        data, page = _new_files(None, data.with_suffix(""))
    data.write_text(json.dumps(found, ensure_ascii=False, indent=1), encoding="utf-8")
    write_page(page, "evaluation/report.html", run=run, earlier=earlier, comparison=comparison)
    if as_json:
        print(json.dumps(found))
    else:
        print(*_summary(run), *_changes(earlier, run, comparison), *run.warnings, sep="\n")
        print(f"The replies are in {page}, worst first, and in {data}.")

    if comparison and comparison.regression:
        return REGRESSION
    if (ungraded := run.grades[Grade.ungraded]) > MOST_UNGRADED * len(rows):
        raise StartError(f"the grader gave no verdict on {ungraded} of {len(rows)} replies")
    if comparison and not comparison.compared:
        raise StartError(f"no question has a grade both here and in {against}")
    return 0


def _files_of(name: Path) -> tuple[Path, Path]:
    stem = name.with_suffix("") if name.suffix in (".json", ".html") else name
    return Path(f"{stem}.json"), Path(f"{stem}.html")


def _new_files(out: Path | None, stem: Path = Path("eval")) -> tuple[Path, Path]:
    """A run costs money, so none is ever written over."""
    if out and out.is_dir():
        return _new_files(None, out / "eval")
    numbered = (_files_of(Path(f"{stem}-{number}")) for number in count(1))
    free = (files for files in numbered if not any(map(Path.exists, files)))
    files = _files_of(out) if out else next(free)
    for file in files:
        if file.exists():
            raise StartError(f"{file} exists; give --out another name, or delete the file")
        make_way_for(file)
    return files


def _earlier_run(name: Path, rows: list[Row]) -> Run:
    earlier = Run.read(name if name.is_file() and name.suffix != ".html" else _files_of(name)[0])
    if {row.question for row in rows}.isdisjoint(reply.question for reply in earlier.replies):
        raise StartError(f"{name} has none of this log's questions")
    return earlier


def _summary(run: Run) -> list[str]:
    requests = len(run.replies)
    served = ", ".join(f"{counts['replies']} {tier}" for tier, counts in run.cache.items())
    return [
        f"{requests} replies by {run.model}, graded by {run.grader}:",
        *(f"  {grade:<20}{n:>6}{n / requests:>8.1%}" for grade, n in run.grades.items()),
        f"Hits: {run.hit_rate:.1%} ({served}).",
        f"Spent {run.money.total:.4f}. The cache saved {run.money.saved:.4f}, net of its checks."
        f" Grading cost {run.money.grading:.4f} more.",
    ]


def _changes(earlier: Run | None, run: Run, comparison: RunComparison | None) -> list[str]:
    if not (earlier and comparison):
        return []
    lines = [f"Against {comparison.against}, on {comparison.compared} questions:"]
    for fault, moved in comparison.faults.items():
        verdict = ": a regression" if moved.is_regression else ""
        lines.append(f"  {fault}: {moved.worse} new, {moved.better} mended{verdict}")
    return [
        *lines,
        f"  hits: {earlier.hit_rate:.1%} before, {run.hit_rate:.1%} now",
        f"  spent: {earlier.money.total:.4f} before, {run.money.total:.4f} now",
        "This run is worse." if comparison.regression else "No regression.",
    ]
