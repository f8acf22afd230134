"""Reads a compressed file in a child process, since a small one can take any memory and time.

A child is kept for a few seconds, for the next file.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, AnyStr

import psutil

from cag_serve.knowledge.readers.content import Content
from cag_serve.text.files import Unreadable

LEAST_SECONDS = 10.0  # of processor time
SECONDS_PER_BYTE = 100e-6
LEAST_MEMORY = 200 << 20
MEMORY_PER_BYTE = 400  # a sheet's cell takes a few bytes in its file
TOO_MUCH_MEMORY = "reading it takes too much memory for its size"
KEPT_FOR = 5.0  # seconds
LARGEST_KEPT = 150 << 20  # bytes
_PROGRAM = f"from {__name__} import serve; serve()"

Child = subprocess.Popen[bytes]
_idle: dict[Child, threading.Timer] = {}
_lock = threading.Lock()


def read_confined(read: Callable[[AnyStr], Content], data: AnyStr) -> Content:
    """Raises Unreadable. `read` must be a module's function, or a partial of one."""
    memory = LEAST_MEMORY + MEMORY_PER_BYTE * len(data)
    seconds = max(LEAST_SECONDS, SECONDS_PER_BYTE * len(data))
    child = _take_child()
    assert child.stdin and child.stdout
    try:
        pickle.dump((read, data, memory, seconds), child.stdin)
        child.stdin.flush()
        result: Content | Exception = pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        if _end(child) == -signal.SIGXCPU:
            raise Unreadable(
                f"reading it takes more than {seconds:.0f} seconds; split it"
            ) from None
        raise Unreadable(f"it is damaged, or {TOO_MUCH_MEMORY}") from None
    if psutil.Process(child.pid).memory_info().rss < LARGEST_KEPT:
        _keep(child)
    else:
        _end(child)
    if isinstance(result, Exception):
        raise result
    return result


def _take_child() -> Child:
    with _lock:
        while _idle:
            child, timer = _idle.popitem()
            timer.cancel()
            if child.poll() is None:
                return child
            _end(child)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],  # -P: nothing is imported from the current folder
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the server
    )


def _keep(child: Child) -> None:
    def dismiss() -> None:
        with _lock:
            if _idle.pop(child, None):
                _end(child)

    timer = threading.Timer(KEPT_FOR, dismiss)
    timer.daemon = True
    with _lock:
        _idle[child] = timer
    timer.start()


def _end(child: Child) -> int:
    child.communicate()
    return child.returncode


def serve() -> None:
    """The child's side. It ends with its input, and when it runs out of memory."""
    with suppress(EOFError, MemoryError, BrokenPipeError):
        while True:
            read, data, memory, seconds = pickle.load(sys.stdin.buffer)
            _limit(memory, seconds)
            pickle.dump(_result_of(read, data), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _result_of(read: Callable[[bytes], Content], data: bytes) -> Any:
    try:
        return read(data)
    except Unreadable as error:
        return error
    except MemoryError:
        raise
    except Exception as error:  # the parser's own kind may not survive the journey
        return RuntimeError(str(error) or type(error).__name__)
    finally:
        _limit(None, None)


def _limit(memory: int | None, seconds: float | None) -> None:
    """From now on, beyond what the process has used so far."""
    import resource

    limits = {
        resource.RLIMIT_AS: memory and psutil.Process().memory_info().vms + memory,
        resource.RLIMIT_CPU: seconds and math.ceil(time.process_time() + seconds),
    }
    for kind, most in limits.items():
        _, hard = resource.getrlimit(kind)
        with suppress(ValueError):  # a lower one is in force, or the system keeps no such limit
            resource.setrlimit(kind, (int(most or hard), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the document
