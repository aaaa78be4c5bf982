"""Answer requests one at a time, until stdin closes."""

import importlib
import json
import os
import queue
import shutil
import threading
import time
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from cttissue.errors import InputError
from cttissue.worker.protocol import REPLIES, decode, encode

REPORT_EVERY_S = 0.05
GRACE_S = 5
"""How long work under way may take to unwind once Slicer has gone."""


class _Cancelled(BaseException):
    """Not an Exception, so that no handler in the core takes it for a bad scan."""


def serve(shared: str) -> None:
    """Run the worker, and remove the shared folder at the end."""
    folder = Path(shared)
    # On Windows, loading a DLL hangs while another thread reads descriptor 0. Child processes must not read it either.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    server = _Server(folder)
    threading.Thread(target=server.listen, args=(requests,), daemon=True).start()
    try:
        for line in iter(server.waiting.get, None):
            server.answer(decode(line, folder))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class _Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._cancelled_up_to: float = 0
        self._reported_at = 0.0

    def listen(self, requests: BinaryIO) -> None:
        for line in requests:
            if cancelled := json.loads(line).get("cancel"):
                self._cancelled_up_to = cancelled
            else:
                self.waiting.put(line)
        self._cancelled_up_to = float("inf")
        self.waiting.put(None)
        time.sleep(GRACE_S)
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(1)

    def answer(self, request: dict[str, Any]) -> None:
        number = request["id"]

        def progress(fraction: float, doing: str) -> None:
            if number <= self._cancelled_up_to:
                raise _Cancelled
            if time.monotonic() - self._reported_at > REPORT_EVERY_S:
                self._reported_at = time.monotonic()
                self._reply(id=number, progress=(fraction, doing))

        try:
            progress(0, "Working")
            module, function = request["operation"].split(".")
            operation = getattr(importlib.import_module(f"cttissue.worker.{module}"), function)
            result = operation(progress, **request["arguments"])
            if number > self._cancelled_up_to:
                self._reply(id=number, result=result)
        except _Cancelled:
            pass
        except InputError as error:
            self._reply(id=number, refused=str(error))
        except Exception:
            self._reply(id=number, failed=traceback.format_exc())

    def _reply(self, **message: Any) -> None:
        line = encode(message, self.folder)
        with (self.folder / REPLIES).open("ab") as replies:
            replies.write(line)
