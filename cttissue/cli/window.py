"""``cttissue window``: the window of each panel of CT figures."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "window",
        help="tell the window of CT figures",
        description="Split figures into panels, and answer bone, brain, soft_tissue, lung or not_ct for each.",
    )
    parser.add_argument("figures", nargs="+", metavar="IMAGE_OR_FOLDER", help="PNG, JPEG, TIFF, GIF, WebP or BMP")
    parser.add_argument("-o", "--output", metavar="TABLE.csv", help="where to write the table (default: print it)")
    parser.add_argument("--model", metavar="FILE", help="a model from `cttissue train window`")
    parser.add_argument("--draw", metavar="DIR", help="also draw each figure's panels, clusters, region and histogram")
    return parser


def run(options: argparse.Namespace) -> None:
    from cttissue.cli.progress import progress_bar
    from cttissue.reports.windows import classify_windows

    with tempfile.TemporaryDirectory() as scratch:
        table = Path(options.output or Path(scratch, "windows.csv"))
        with progress_bar() as progress:
            rows = classify_windows(options.figures, table, model=options.model, draw=options.draw, progress=progress)
        if not options.output:
            print(table.read_text("utf-8-sig"), end="")
    for row in rows:
        if row.window is None:
            print(f"cttissue: {row.file}: {row.message}", file=sys.stderr)
    counts = Counter(row.window or row.status for row in rows)
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()), file=sys.stderr)
