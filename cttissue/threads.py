"""How many threads to use, and running work on them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cttissue.errors import InputError
from cttissue.progress import Progress, silent

MAX_THREADS = 16  # beyond this, threads mostly wait for the interpreter, and each holds a slab's features

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def thread_count() -> int:
    """``CTTISSUE_THREADS`` where it is set, else the cores that this process may use."""
    wanted = os.environ.get("CTTISSUE_THREADS")
    if not wanted:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MAX_THREADS)
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"CTTISSUE_THREADS is {wanted!r}. Set it to a whole number from 1 up, or unset it.")
    return int(wanted)


def in_threads(
    work: Callable[[Item], Answer], items: Sequence[Item], progress: Progress = silent, doing: str = ""
) -> list[Answer]:
    """Map ``work`` over ``items``. An error, in the work or from ``progress``, drops what has not begun."""
    pool = ThreadPoolExecutor(thread_count())
    try:
        answers = []
        for answer in pool.map(work, items):
            answers.append(answer)
            progress(len(answers) / len(items), doing)
        return answers
    finally:
        pool.shutdown(cancel_futures=True)
