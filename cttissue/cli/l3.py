"""``cttissue l3``."""

import argparse
import sys

import cttissue
from cttissue.cli.progress import progress_bar
from cttissue.cli.scan import add_scan_arguments

LEVEL_NOT_IN_SCAN = 3


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "find L3, or another level, and measure muscle and fat there"
    parser = commands.add_parser("l3", help=summary, description=summary)
    add_scan_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--level", help="T12, or L1 to L5 (default: L3, or that of the --labels)")
    parser.add_argument("--slice", type=int, metavar="K", help="take this slice for the level; 0 is nearest the feet")
    parser.add_argument("--labels", metavar="FILE", help="measure these corrected labels in place of the model's")
    parser.add_argument("--height-cm", type=float, metavar="H", help="default: from DICOM")
    parser.add_argument("--weight-kg", type=float, metavar="W", help="default: from DICOM")
    return parser


def run(options: argparse.Namespace) -> int:
    with progress_bar() as progress:
        result = cttissue.measure_l3(
            options.scan,
            options.output,
            model=options.model,
            series=options.series,
            level=options.level,
            slice=options.slice,
            labels=options.labels,
            height_cm=options.height_cm,
            weight_kg=options.weight_kg,
            sex=options.sex,
            age_years=options.age,
            dicom_seg=options.dicom_seg,
            progress=progress,
        )
    look = f"Check overview.png in {options.output}"
    if result.status != "ok":
        print(f"{result}\n{look}; choose another --level, or a --slice if the level is there.", file=sys.stderr)
        return LEVEL_NOT_IN_SCAN
    print(f"{result}\n{look}; result.json has all the measures.")
    return 0
