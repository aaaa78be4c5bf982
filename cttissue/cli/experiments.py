"""``cttissue experiments``."""

import argparse

import cttissue
from cttissue.cli.progress import progress_bar


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "repeat the tissue paper's experiments on your own labels"
    parser = commands.add_parser("experiments", help=summary, description=summary)
    parser.add_argument("data", metavar="DATA", help="a folder of cases with tissue labels")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="a folder for the tables and plots")
    parser.add_argument("--per-class", type=int, metavar="N", help="training voxels of each class (default: 10000)")
    return parser


def run(options: argparse.Namespace) -> None:
    from cttissue.learning.metrics import text_table

    with progress_bar() as progress:
        tables = cttissue.paper_experiments(
            options.data, options.output, per_class=options.per_class, progress=progress
        )
    print(*map(text_table, tables.values()), sep="\n\n")
    if "levels" not in tables:
        print("\nLevels were not compared: that needs levels.json, and labelled slices at more levels.")
