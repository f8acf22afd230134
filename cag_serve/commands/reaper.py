"""Outlives a killed server to stop its HAProxy, which would otherwise keep the port for ever."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """However this process ends, the folder goes, and with it the HAProxy that is set up there."""
    folder = tempfile.mkdtemp(prefix="cag", dir="/tmp")  # a Unix socket's path must be short
    command = [sys.executable, "-m", __name__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


def _reap(folder: str) -> None:
    sys.stdin.read()  # returns once the server is gone
    shutil.rmtree(folder, ignore_errors=True)
    for process in psutil.process_iter(["name", "cmdline"], ad_value=""):
        configured_here = any(word.startswith(f"{folder}/") for word in process.info["cmdline"])
        if configured_here and process.info["name"].startswith("haproxy"):
            with suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    _reap(sys.argv[1])
