"""``cttissue tissues``."""

import argparse

import cttissue
from cttissue.cli.progress import progress_bar
from cttissue.cli.scan import add_scan_arguments


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "label lung, fat, muscle, organs, blood and bone in a scan"
    parser = commands.add_parser("tissues", help=summary, description=summary)
    add_scan_arguments(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="LABELS.nii.gz", help="the labels; tables and pictures go beside them"
    )
    parser.add_argument("--exact", action="store_true", help="take every tree's vote on every voxel (slower)")
    return parser


def run(options: argparse.Namespace) -> None:
    with progress_bar() as progress:
        result = cttissue.label_tissues(
            options.scan,
            options.output,
            model=options.model,
            exact=options.exact,
            series=options.series,
            sex=options.sex,
            age_years=options.age,
            dicom_seg=options.dicom_seg,
            progress=progress,
        )
    print(f"{result}\nWrote {options.output}, with tables and pictures beside it.")
