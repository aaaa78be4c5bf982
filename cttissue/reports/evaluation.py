"""``cttissue evaluate tissues`` and ``evaluate l3``: scoring a folder of cases, and the files of the scores."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_files
from cttissue.l3.evaluation import L3Evaluation, score_l3, score_review
from cttissue.l3.measures import MAIN_MEASURES
from cttissue.learning.cases import Case, Kind, find_cases
from cttissue.learning.mapping import mapped_cases
from cttissue.learning.metrics import agreement
from cttissue.learning.modelfile import Job, Model, ModelSource, load_model
from cttissue.progress import Progress, silent
from cttissue.reports.edits import read_record
from cttissue.reports.tables import write_csv
from cttissue.tissues.evaluation import TissueEvaluation, score_tissues

BATCH_RESULTS = "cases/*/result.json"

Data = PathLike | Sequence[Case]
Models = ModelSource | Callable[[Case], Model]
"""One model, or a function that gives each case its own, as in cross-validation."""
Score = TypeVar("Score")


def evaluate_tissues(
    data: Data,
    output: PathLike | None = None,
    *,
    model: Models = None,
    mapping: PathLike | None = None,
    progress: Progress = silent,
) -> TissueEvaluation:
    """Score a tissue model on labelled cases; with an ``output`` folder, write the tables to it.

    ``mapping`` is a file, or ``"saros"``, that turns another data set's files and labels into ours.
    """
    _check(output)
    cases = [case for case in _cases(data, mapping, "tissues") if case.label_file("tissues")]
    if not cases:
        raise InputError(f"No case in {data} has tissue labels. Add tissues.nii.gz beside a scan, or give a --mapping.")
    scores = _score_each(score_tissues, cases, model, "tissues", progress)
    evaluation = TissueEvaluation({case.name: score for case, score in zip(cases, scores, strict=True)})
    _write(evaluation, output)
    return evaluation


def evaluate_l3(
    data: Data,
    output: PathLike | None = None,
    *,
    model: Models = None,
    mapping: PathLike | None = None,
    progress: Progress = silent,
) -> L3Evaluation:
    """Score an L3 model on labelled cases, or the automatic results of a batch folder against the reviewed ones.

    An ``output`` folder gets the tables and a Bland-Altman plot. ``mapping`` is as in ``evaluate_tissues``.
    """
    _check(output)
    if not isinstance(data, list | tuple) and any(Path(str(data)).glob(BATCH_RESULTS)):
        if model is not None or mapping is not None:
            raise InputError(
                f"{data} is a batch, whose results are scored as they stand. Leave out --model and --mapping."
            )
        scores = _score_reviews(_batch_results(Path(str(data))))
        remedy = "Correct or accept some cases first. After editing label files, run the batch again."
    else:
        cases = [
            case for case in _cases(data, mapping, "composition") if case.label_file("composition") or case.levels()
        ]
        scores = _score_each(score_l3, cases, model, "l3", progress)
        remedy = "Add composition.nii.gz with an L3 slice, or levels.json, beside a scan; or give a --mapping."
    evaluation = sum(scores, L3Evaluation())
    if not evaluation.slices and not evaluation.levels:
        raise InputError(f"There is nothing to score in {data}. {remedy}")
    _write(evaluation, output)
    return evaluation


def _check(output: PathLike | None) -> None:
    if output is not None:
        check_writable(Path(output) / "summary.csv")


def _cases(data: Data, mapping: PathLike | None, kind: Kind) -> list[Case]:
    if isinstance(data, list | tuple):
        return list(data)
    return find_cases(str(data)) if mapping is None else mapped_cases(str(data), mapping, kind)


def _score_each(
    score: Callable[[Case, Model], Score], cases: list[Case], models: Models, job: Job, progress: Progress
) -> list[Score]:
    model = models if callable(models) else load_model(models, job)
    scores = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Scoring case {index + 1} of {len(cases)}")
        scores.append(score(case, model if isinstance(model, Model) else model(case)))
    return scores


def _batch_results(folder: Path) -> list[Path]:
    """Each case's ``result.json``. A scan that was removed or renamed keeps its own, but has left the table."""
    results = sorted(folder.glob(BATCH_RESULTS))
    for table in folder / "results-new.csv", folder / "results.csv":
        if table.is_file():
            with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                codes = {row.get("code") for row in csv.DictReader(file)}
            return [path for path in results if path.parent.name in codes]
    return results


def _score_reviews(paths: list[Path]) -> list[L3Evaluation]:
    """A case has been reviewed if it was accepted, corrected or moved to another slice, and not excluded."""
    scores = []
    for path in paths:
        result, verdict = read_record(path), read_record(path.with_name("review.json")).get("verdict")
        if result.get("status") != "ok" or verdict == "excluded":
            continue
        if verdict == "accepted" or result["corrected"] or result["slice"] != result["automatic"]["slice"]:
            scores.append(score_review(path.parent.name, result))
    return scores


def _write(evaluation: TissueEvaluation | L3Evaluation, output: PathLike | None) -> None:
    if output is None:
        return
    with whole_files(output) as scratch:
        for name, rows in evaluation.tables().items():
            if rows:
                write_csv(scratch / f"{name}.csv", rows)
        if isinstance(evaluation, L3Evaluation) and (pairs := evaluation.pairs()):
            _plot_agreement(pairs, scratch / "bland-altman.png")


def _plot_agreement(measures: dict[str, NDArray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 7.5), layout="constrained")
    for index, (name, pairs) in enumerate(measures.items()):
        axes, found = figure.add_subplot(2, 3, index + 1), agreement(pairs)
        axes.scatter(pairs.mean(axis=1), pairs[:, 1] - pairs[:, 0], 18, alpha=0.7)
        axes.axhline(found.bias, color="black", linewidth=1, label=f"bias {found.bias:.2f}")
        limits = f"95% limits {found.lower_limit:.2f} to {found.upper_limit:.2f}"
        for limit, label in (found.lower_limit, limits), (found.upper_limit, None):
            axes.axhline(limit, color="grey", linestyle="--", linewidth=1, label=label)
        icc = "" if found.icc is None else f", ICC {found.icc:.3f}"
        axes.set(
            title=f"{MAIN_MEASURES[name]} (n = {found.count}{icc})", xlabel="Mean of both", ylabel="Model − reference"
        )
        axes.margins(y=0.3)
        axes.legend(loc="upper center", ncols=2, fontsize="small", frameon=False)
    figure.savefig(path, dpi=150)
