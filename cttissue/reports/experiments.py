"""``cttissue experiments``: the tissue paper's experiments as tables and plots."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cttissue.classes import TISSUES
from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_files
from cttissue.learning.cases import find_cases
from cttissue.learning.training import labelled_cases
from cttissue.progress import Progress, silent
from cttissue.reports.tables import write_csv
from cttissue.tissues.experiments import Table, run_experiments
from cttissue.tissues.paper import PER_CLASS

TITLES = {
    "trees": "Out-of-bag error of the first stage",
    "features": "The first stage by its number of features",
    "levels": "Trained and untrained body levels",
    "stages": "The two stages",
    "groups": "The second stage without each filter group",
    "spatial": "The second stage with and without the spatial feature",
}
ROWS_A_CLASS = range(50, 2 * PER_CLASS + 1)


def paper_experiments(
    data: PathLike, output: PathLike | None = None, *, per_class: int | None = None, progress: Progress = silent
) -> dict[str, Table]:
    """Repeat the tissue paper's experiments on labelled cases. An ``output`` folder gets a table and a plot of each.

    ``per_class`` is the number of voxels of each class that a forest learns from: the recipe's by default.
    """
    per_class = PER_CLASS if per_class is None else per_class
    if per_class not in ROWS_A_CLASS:
        raise InputError(f"Cannot learn from {per_class} voxels a class. Give {ROWS_A_CLASS[0]} to {ROWS_A_CLASS[-1]}.")
    if output is not None:
        check_writable(Path(output, "trees.csv"))
    tables = run_experiments(labelled_cases(find_cases(data), "tissues"), per_class, progress)
    if output is not None:
        with whole_files(output) as scratch:
            for name, rows in tables.items():
                write_csv(scratch / f"{name}.csv", rows)
                _plot(TITLES[name], rows).savefig(scratch / f"{name}.png", dpi=150)
    return tables


def _plot(title: str, rows: Table) -> Figure:
    """Lines over a first column of numbers, and bars over one of names."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    across, axes = next(iter(rows[0])), figure.add_subplot()
    places = [row[across] for row in rows]
    axes.set(title=title, xlabel=across.capitalize(), ylabel="Dice")
    axes.grid(axis="y", alpha=0.3)
    if across == "trees":
        axes.plot(places, [row["out_of_bag_error"] for row in rows], "o-", color="black")
        axes.set_ylabel("Share of the training voxels")
        return figure
    shown = [label for label in TISSUES if any(row[label.name] is not None for row in rows)]
    for index, label in enumerate(shown):
        scores, colour = np.array([row[label.name] for row in rows], float), np.divide(label.colour, 300)
        if across == "features":
            axes.plot(places, scores, "o-", color=colour, label=label.title)
        else:
            width = 0.8 / len(shown)
            axes.bar(np.arange(len(rows)) + (index + 0.5) * width - 0.4, scores, width, color=colour, label=label.title)
            axes.set_xticks(range(len(rows)), places, rotation=45 * (len(rows) > 6))
    axes.set_ylim(0, 1.02)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
