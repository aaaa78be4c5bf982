"""``cttissue demo``."""

import argparse

import cttissue
from cttissue.cli.progress import progress_bar


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "run the shipped models on a synthetic torso"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument("-o", "--output", default="cttissue-demo", metavar="DIR", help="default: cttissue-demo")
    return parser


def run(options: argparse.Namespace) -> None:
    with progress_bar() as progress:
        result = cttissue.demo(options.output, progress=progress)
    print(result)
