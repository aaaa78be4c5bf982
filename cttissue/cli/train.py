"""``cttissue train``."""

import argparse

import cttissue
from cttissue.cli.progress import progress_bar
from cttissue.errors import InputError


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    summary = "train a model on your own labels"
    parser = commands.add_parser("train", help=summary, description=summary)
    parser.add_argument("job", choices=("tissues", "l3", "window"))
    parser.add_argument("data", metavar="DATA", help="a folder of labelled cases or figures")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the model file to write")
    parser.add_argument("--base", metavar="MODEL", help="learn corrections on top of this model file, or of `default`")
    parser.add_argument(
        "--recipe", choices=("paper", "paper-thresholds"), help="follow the published method; the second is for window"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="the length of each network's training")
    parser.add_argument("--weights", metavar="FILE", help="for l3's paper recipe: torchvision's ImageNet VGG-11")
    return parser


def run(options: argparse.Namespace) -> None:
    given = {
        name: value for name in ("base", "recipe", "steps", "weights") if (value := getattr(options, name)) is not None
    }
    if "steps" in given and (options.job == "window" or options.steps < 1):
        raise InputError("--steps is for `train tissues` and `train l3`, and takes a whole number from 1 up.")
    if "weights" in given and options.job != "l3":
        raise InputError("--weights is for `train l3 --recipe paper`. Leave it out.")
    with progress_bar() as progress:
        model = getattr(cttissue, f"train_{options.job}")(options.data, options.output, progress=progress, **given)
    print(f"Wrote {options.output} ({model.identity}). Score it on other patients with `cttissue evaluate`.")
