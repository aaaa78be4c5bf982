"""Slicer's side of the worker process.

Long work is a generator of steps, which yields its progress whenever it would have to wait. The console runs one to
its end, and a panel advances it from a timer. Python code in a thread would starve in Slicer's event loop.
"""

import atexit
import functools
import inspect
import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from cttissue.errors import InputError
from cttissue.worker.protocol import REPLIES, decode, encode
from CTTissueLib import installation

Result = TypeVar("Result")
Steps = Generator[tuple[float, str], None, Result]

# Slicer's launcher puts its own packages at the front of PYTHONPATH.
BOOTSTRAP = "import sys; sys.path[:0] = sys.argv[2:]; from cttissue.worker.server import serve; serve(sys.argv[1])"
LOG = "log.txt"


class WorkerError(RuntimeError):
    """The worker stopped or met a fault of ours. The next job starts a new one if need be."""


class Job:
    """Steps that wait their turn at a worker. When ``done``, it has a ``result`` or an ``error``, or was cancelled."""

    def __init__(self, steps: Steps, line: deque["Job"]) -> None:
        self.progress = (0.0, "Waiting")
        self.done = self.cancelled = False
        self.result: Any = None
        self.error: Exception | None = None
        self._steps, self._line = steps, line
        line.append(self)

    def poll(self) -> bool:
        """Advance by one step, this job or the one that it waits for. True once done."""
        if not self.done:
            self._line[0]._advance()
        return self.done

    def wait(self) -> Any:
        """Block until done, and return the result or raise the error."""
        try:
            while not self.poll():
                time.sleep(0.002)
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        """Take no further step."""
        if not self.done:
            self.cancelled = True
            if not self._stepping():
                self._finish()

    def _advance(self) -> None:
        if self._stepping():  # A step has let Qt process events, and a timer has fired.
            return
        try:
            self.progress = next(self._steps)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as error:
            self.error = error
        else:
            if not self.cancelled:
                return
        self._finish()

    def _stepping(self) -> bool:
        return inspect.getgeneratorstate(self._steps) == inspect.GEN_RUNNING

    def _finish(self) -> None:
        self.done = True
        self._line.remove(self)
        self._steps.close()


class Worker:
    """One process, started when first needed, and the jobs that wait for it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen | None = None
        self.folder = Path()
        self.scan: Any = None
        """The key of the scan that it holds."""
        self._jobs: deque[Job] = deque()
        self._requests = self._bytes_read = 0
        atexit.register(self.stop)

    def submit(self, steps: Steps) -> Job:
        """Put steps in line. They run only while a job of this worker is polled."""
        if not self._jobs and self.process and self.process.poll() is not None:
            self.stop()
        return Job(steps, self._jobs)

    def call(self, operation: str, **arguments: Any) -> Steps[Any]:
        """Run a function of ``cttissue.worker``, such as ``scans.label``, and give its result."""
        progress = (0.0, "Working" if self.process else "Starting")
        process = self.process or self._start()
        self._requests = number = self._requests + 1
        self._send(id=number, operation=operation, arguments=arguments)
        try:
            while True:
                yield progress
                if process is not self.process:
                    raise WorkerError("The worker was stopped. Your edits are kept: try again.")
                status = process.poll()  # Before reading, so that its last words are not missed.
                for reply in self._replies():
                    if reply["id"] != number:
                        continue
                    if "refused" in reply:
                        raise InputError(reply["refused"])
                    if "failed" in reply:
                        raise WorkerError(reply["failed"])
                    if "result" in reply:
                        return reply["result"]
                    progress = tuple(reply["progress"])
                if status is not None:
                    raise WorkerError(self._last_words(status))
        except GeneratorExit:
            self._send(cancel=number)
            raise

    def hint(self, operation: str, **arguments: Any) -> None:
        """Give a running worker something to do meanwhile, and do not wait for it."""
        self._requests += 1
        self._send(id=self._requests, operation=operation, arguments=arguments)

    def load(self, key: object, **arguments: Any) -> Steps[Any]:
        """Have the worker open a scan, unless it still holds the one with this ``key``."""
        if key == self.scan:
            return None
        self.scan = None
        resampled = yield from self.call("scans.load", **arguments)
        if resampled is None:
            self.scan = key
        return resampled

    def stop(self) -> None:
        """End the process. In Slicer it is only a launcher, so it is asked to leave and not killed."""
        process, self.process, self.scan = self.process, None, None
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1)
                shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self) -> subprocess.Popen:
        if not installation.is_ready():
            raise InputError("CTTissue's packages are not installed yet. Press Apply in a panel, or call install().")
        packages = installation.packages_folder()
        self.folder, self._bytes_read = Path(tempfile.mkdtemp(prefix="cttissue-")), 0
        (self.folder / REPLIES).touch()
        with (self.folder / LOG).open("wb") as log:
            self.process = installation.start(
                ["-c", BOOTSTRAP, self.folder, packages, installation.ROOT],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"NUMBA_CACHE_DIR": str(packages.parent / "numba"), **os.environ},
            )
        return self.process

    def _send(self, **message: Any) -> None:
        if self.process and self.process.stdin:
            line = encode(message, self.folder)
            with suppress(OSError):  # It has died, which the next poll reports.
                self.process.stdin.write(line)
                self.process.stdin.flush()

    def _replies(self) -> list[dict[str, Any]]:
        with suppress(FileNotFoundError), (self.folder / REPLIES).open("rb") as replies:
            replies.seek(self._bytes_read)
            *lines, _unfinished = replies.read().split(b"\n")
            self._bytes_read += sum(len(line) + 1 for line in lines)
            return [decode(line, self.folder) for line in lines]
        return []

    def _last_words(self, status: int) -> str:
        log = self.folder / LOG
        words = log.read_text("utf-8", "replace")[-2000:] if log.exists() else ""
        self.stop()
        return (
            f"{words}\nThe worker stopped with status {status}; it may have run out of memory. Your edits are kept: "
            "try again, and press Check installation if it happens again."
        )


WORKER = Worker()
"""Serves all three modules."""
BATCH_WORKER = Worker()
"""Runs a batch, so that the panels stay usable meanwhile."""


def inThread(function: Callable[[], Result], progress: tuple[float, str]) -> Steps[Result]:
    """Call a function that spends its time outside Python, and so does not starve."""
    thread = ThreadPoolExecutor(1)
    outcome = thread.submit(function)
    thread.shutdown(wait=False)
    while not outcome.done():
        time.sleep(0.002)  # It can enter and leave Python only meanwhile.
        yield progress
    return outcome.result()


class task:
    """Turn a method that yields steps into a blocking one. ``method.steps(...)`` gives the steps themselves."""

    def __init__(self, steps: Callable[..., Steps]) -> None:
        self._steps = steps

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        steps = self._steps.__get__(instance, owner)

        @functools.wraps(steps)
        def blocking(*arguments: Any, **options: Any) -> Any:
            return WORKER.submit(steps(*arguments, **options)).wait()

        vars(blocking)["steps"] = steps
        return blocking
