"""``cttissue evaluate``."""

import argparse

import cttissue
from cttissue.cli.progress import progress_bar
from cttissue.errors import InputError


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "score a model against reference labels"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    parser.add_argument("job", choices=("tissues", "l3", "window"))
    parser.add_argument(
        "data", metavar="DATA", help="a folder of labelled cases or figures; for l3, also a reviewed batch"
    )
    parser.add_argument("--model", metavar="FILE", help="a model file (default: the shipped model)")
    parser.add_argument("--mapping", metavar="FILE", help="how to read another data set's labels: a file, or `saros`")
    parser.add_argument("--recipe", choices=("default", "paper"), help="for window: cross-validate a recipe")
    parser.add_argument("-o", "--output", metavar="DIR", help="a folder for the tables and plots")
    return parser


def run(options: argparse.Namespace) -> None:
    own, other = ("recipe", "mapping") if options.job == "window" else ("mapping", "recipe")
    if getattr(options, other):
        raise InputError(f"`evaluate {options.job}` takes no --{other}. Leave it out.")
    evaluate = getattr(cttissue, f"evaluate_{options.job}")
    extra = {own: getattr(options, own)}
    with progress_bar() as progress:
        result = evaluate(options.data, output=options.output, model=options.model, progress=progress, **extra)
    print(result)
    if options.job != "window":
        print("\nScores on patients that the model was trained on overstate its accuracy.")
