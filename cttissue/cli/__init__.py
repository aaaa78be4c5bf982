"""The ``cttissue`` command: one file a subcommand, each with ``add_parser`` and ``run``, and no logic.

These files import nothing heavy until ``run``, so that ``--help`` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from cttissue import __version__
from cttissue.errors import InputError

COMMANDS: tuple[str, ...] = (
    "demo",
    "tissues",
    "l3",
    "window",
    "train",
    "evaluate",
    "experiments",
    "batch",
    "series",
)
REFUSED = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    parser = argparse.ArgumentParser(prog="cttissue", description="Measure tissue on CT. For research use only.")
    parser.add_argument("--version", action="version", version=f"cttissue {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"cttissue.cli.{name}")
        module.add_parser(commands).set_defaults(run=module.run)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot take every character
    options = parser.parse_args(argv)
    atexit.register(gc.freeze)  # the last collection of all that was imported would take a tenth of a short run
    try:
        return options.run(options) or 0
    except InputError as error:
        print(f"cttissue: {error}", file=sys.stderr)
        return REFUSED
    except MemoryError:
        print("cttissue: The memory ran out. Close other programs, or crop the scan.", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("cttissue: interrupted", file=sys.stderr)
        return INTERRUPTED
