"""Real workers, on this machine and on a Dask cluster on loopback, and what happens when they are killed."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from cttissue import InputError, list_cases, run_batch
from cttissue.cohort import pool
from Testing.cohort.conftest import read_results


def wait_for(condition):
    for _ in range(3000):
        with suppress(InputError, OSError, ValueError):
            if found := condition():
                return found
        time.sleep(0.05)
    pytest.fail("it never happened")


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.fixture
def start():
    """Start Python modules, and end what is left of them after the test."""
    started = []

    def run(*arguments):
        started.append(subprocess.Popen([sys.executable, "-m", *map(str, arguments)]))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def test_only_the_item_that_kills_its_worker_is_lost():
    def square(number):
        if number == 3:
            os._exit(1)
        time.sleep(0.05)
        return number**2

    answers = [pair for ended in pool.run_here(square, range(7), 2) for pair in ended]
    assert sorted(answers) == [(0, 0), (1, 1), (2, 4), (3, None), (4, 16), (5, 25), (6, 36)]


def test_closing_ends_the_workers(tmp_path):
    def linger(_):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    work = pool.run_here(linger, [1, 2], 2)
    while len(workers := [int(file.name) for file in tmp_path.iterdir()]) < 2:
        assert next(work) == []
    work.close()
    assert not any(map(psutil.pid_exists, workers))


def test_a_killed_command_leaves_no_worker_and_goes_on_where_it_was(cohort, start, tmp_path):
    scans, finished = cohort
    command = start("cttissue", "batch", scans, "-o", tmp_path, "--jobs", 1)
    wait_for(lambda: any(row["status"] == "ok" for row in list_cases(tmp_path)))
    workers = psutil.Process(command.pid).children(recursive=True)
    command.kill()
    command.wait()
    assert workers and wait_for(lambda: all(map(is_gone, workers)))
    assert run_batch(scans, tmp_path).worked_on < 4
    assert read_results(tmp_path) == read_results(finished) and not list(tmp_path.rglob(".partial-*"))


def test_a_cluster_that_loses_a_worker_gives_the_same_table(cohort, start, tmp_path):
    distributed = pytest.importorskip("distributed")
    scans, finished = cohort
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", tmp_path / "scheduler.json")
    address = wait_for(lambda: json.loads((tmp_path / "scheduler.json").read_text())["address"])
    workers = {
        name: start("dask", "worker", address, *local, "--no-nanny", "--nthreads", 1, "--name", name) for name in "ab"
    }
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
        killed = []

        def kill_a_busy_worker(fraction, doing):
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy and not killed:
                killed.append(client.scheduler_info()["workers"][busy[0]]["name"])
                workers[killed[0]].kill()

        run_batch(scans, tmp_path / "out", scheduler=address, progress=kill_a_busy_worker)
    assert killed and read_results(tmp_path / "out") == read_results(finished)


def test_an_address_that_is_no_schedulers_is_refused(cohort, tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run_batch(cohort[0], tmp_path, scheduler="tcp://127.0.0.1:no-port")
