"""Run one function on many items in other processes, here through joblib or on a Dask cluster, and outlive crashes."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import closing, suppress
from typing import TypeVar

import psutil

from cttissue.errors import InputError
from cttissue.threads import thread_count

HEARTBEAT_S = 0.5
CONNECT_S = 10
DASK_QUEUE = 2000

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Ended = list[tuple[Item, Answer | None]]
"""The items that ended since the last heartbeat, each with its answer, or None if its process died."""


def worker_count(bytes_each: float) -> int:
    """As many workers as the cores and the free memory allow."""
    from joblib import cpu_count  # it knows the limits of containers and of cluster jobs

    return max(1, min(cpu_count(), int(psutil.virtual_memory().available // bytes_each)))


def run_here(work: Callable[[Item], Answer], items: Sequence[Item], jobs: int) -> Generator[Ended[Item, Answer]]:
    """Work through the items in ``jobs`` processes. Closing the iterator kills them.

    When a process dies, all that were under way are lost with it. Those get a second try at the end, one at a time,
    which finds the one at fault and gives it all the memory.
    """
    suspects = []
    with closing(_in_processes(work, items, jobs)) as first_try:
        for ended in first_try:
            suspects += [item for item, answer in ended if answer is None]
            yield [(item, answer) for item, answer in ended if answer is not None]
    yield from _in_processes(work, suspects, 1)


def _in_processes(work: Callable[[Item], Answer], items: Sequence[Item], jobs: int) -> Generator[Ended[Item, Answer]]:
    # joblib.Parallel would give up at the first crash, so its executor is used directly.
    from joblib.externals.loky import ProcessPoolExecutor

    waiting = deque(items)
    while waiting:
        workers = min(jobs, len(waiting))
        threads = os.environ.get("CTTISSUE_THREADS") or str(max(thread_count() // workers, 1))
        limits = dict.fromkeys(["CTTISSUE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
        pool = ProcessPoolExecutor(workers, initializer=_follow_parent, initargs=(os.getpid(),), env=limits)
        try:
            yield from _drain(pool.submit, work, waiting, workers, BrokenExecutor)
        finally:
            pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_on_dask(
    work: Callable[[Item], Answer], items: Sequence[Item], scheduler: str
) -> Generator[Ended[Item, Answer]]:
    """Work through the items on a cluster, whose scheduler gives those of a dead worker to another."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError('--scheduler needs Dask. In the checkout, run: pip install ".[cluster]"') from error
    try:
        client = Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give the address that `dask scheduler` printed."
        ) from error
    with client:
        try:
            yield from _drain(client.get_executor(pure=False).submit, work, deque(items), DASK_QUEUE, KilledWorker)
        except CancelledError as error:
            raise InputError(f"The scheduler at {scheduler} has gone. Start it and run the same command.") from error


def _drain(
    submit: Callable[..., Future],
    work: Callable[[Item], Answer],
    waiting: deque[Item],
    width: int,
    crash: type[Exception],
) -> Generator[Ended[Item, Answer]]:
    """Keep ``width`` items under way, until none waits or the pool takes no more."""
    running: dict[Future, Item] = {}
    while True:
        with suppress(BrokenExecutor):
            while waiting and len(running) < width:
                future = submit(work, waiting[0])
                running[future] = waiting.popleft()
        if not running:
            return
        ended = []
        for future in wait(running, HEARTBEAT_S, FIRST_COMPLETED).done:
            if (error := future.exception()) and not isinstance(error, crash):
                raise error
            ended.append((running.pop(future), None if error else future.result()))
        yield ended
