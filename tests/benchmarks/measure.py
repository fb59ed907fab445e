"""Time and memory of a call, and ways to run peers."""

import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import psutil

DATA = Path(os.environ["SKMETH_TEST_DATA"]) if "SKMETH_TEST_DATA" in os.environ else None


class Measured(NamedTuple):
    seconds: float
    peak_mb: float  # of the whole process
    added_mb: float  # above what it held before the call
    result: Any


def measure(func, *args, **kwargs):
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        result = func(*args, **kwargs)
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    peak = max(*samples, process.memory_info().rss)
    return Measured(seconds, peak / 1e6, (peak - samples[0]) / 1e6, result)


def isolated(func, *args):
    """Call in a new process, whose memory owes nothing to earlier cases."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(func, *args).result()


def command_seconds(*command, env=None):
    words = list(map(str, command))
    return measure(subprocess.run, words, check=True, capture_output=True, env=env).seconds


def has_r(package):
    check = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{package}')))"]
    return bool(shutil.which("Rscript")) and subprocess.run(check).returncode == 0


def run_r(task, folder):
    """Run a task of peers.R on the files in a folder; it prints the seconds of its calls alone."""
    command = ["Rscript", str(Path(__file__).with_name("peers.R")), task]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-1000:])
    return [
        float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("SECONDS")
    ]
