"""``cttissue batch``."""

import argparse
import sys
from pathlib import Path

import cttissue
from cttissue.cli.progress import progress_bar


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "measure every scan under a folder; the same command goes on where it stopped"
    parser = commands.add_parser("batch", help=summary, description=summary)
    parser.add_argument("folder", metavar="FOLDER", help="holds the scans: files, and DICOM studies at any depth")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--patients", metavar="TABLE", help="a CSV or xlsx with sex, age, height and weight")
    parser.add_argument("--tissues", action="store_true", help="also label the tissues of each whole scan")
    parser.add_argument("--level", default="L3", help="T12, or L1 to L5 (default: L3)")
    parser.add_argument("--model", metavar="FILE", help="an l3 model file (default: the shipped model)")
    parser.add_argument("--tissues-model", metavar="FILE", help="a tissues model file; implies --tissues")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="default: as many workers as cores and memory allow")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    return parser


def run(options: argparse.Namespace) -> None:
    with progress_bar() as progress:
        batch = cttissue.run_batch(
            options.folder,
            options.output,
            patients=options.patients,
            tissues=options.tissues,
            level=options.level,
            model=options.model,
            tissues_model=options.tissues_model,
            jobs=options.jobs,
            scheduler=options.scheduler,
            notice=lambda remark: print(f"\n{remark}", file=sys.stderr),
            progress=progress,
        )
    print(f"{batch.summary}\nOpen {Path(options.output, 'report.html')}; results.csv has every number and cause.")
