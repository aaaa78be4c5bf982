"""A progress bar on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cttissue.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Give a progress callback that draws a bar with the time left. A log file gets few updates."""
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(total=1.0, bar_format=layout, leave=False, mininterval=0.1 if sys.stderr.isatty() else 2) as bar:

        def show(fraction: float, doing: str) -> None:
            bar.set_description_str(doing, refresh=doing != bar.desc)
            bar.update(min(fraction, 1.0) - bar.n)

        yield show
