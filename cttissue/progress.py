"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called on the caller's thread with the fraction done and what is under way. Raise from it to cancel."""


def silent(fraction: float, doing: str) -> None:
    """The default: report nothing."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that fills the span from ``start`` to ``end`` of the whole."""
    return lambda fraction, doing: progress(start + fraction * (end - start), doing)
