"""A worker process, seen from the line process; and, run as a module, the worker itself."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pickle import PicklingError
from typing import Any, Literal

from broomd.config import Config
from broomd.jobs import Failure
from broomd.service.pipe import Pipe

Role = Literal["cube", "adaptation"]
_CUBE_NICENESS = 10
"""Lines get a core the moment that they need one; cubes get nearly all the rest."""

_SLEEPING_THREADS = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "12"}
"""Idle threads of OpenMP and OpenBLAS otherwise spin, waiting for one that the line process has displaced."""


class Worker:
    """Does one job at a time. A thread waits on the pipe, so that the line loop never does."""

    def __init__(self, role: Role, config: Config, wake: Callable[[], None]) -> None:
        self.role = role
        self.busy_since: float | None = None
        self._config, self._wake = config, wake
        self._waiter = ThreadPoolExecutor(1, role)
        self._answer: Future[Any] | None = None
        self._killed_for: str | None = None
        self._spawn()

    def submit(self, job: object) -> None:
        self.busy_since = time.monotonic()
        self._answer = self._waiter.submit(self._exchange, self._pipe, job)
        self._answer.add_done_callback(lambda _: self._wake())

    def collect(self) -> tuple[Any, float] | None:
        """The job's outcome and its time in seconds, once it is done."""
        if self._answer is None or self.busy_since is None or not self._answer.done():
            return None
        outcome, seconds = self._answer.result(), time.monotonic() - self.busy_since
        self._answer = self.busy_since = None
        return outcome, seconds

    def kill(self, cause: str) -> None:
        """Its job fails with `cause`."""
        self._killed_for = cause
        self._process.kill()

    def revive(self) -> bool:
        """Replace the process if it has died, once its last job has been collected."""
        if self._answer is not None or (self._killed_for is None and self._process.poll() is None):
            return False
        self._reap()
        self._spawn()
        return True

    def close(self) -> None:
        self._process.kill()
        self._waiter.shutdown()
        self._reap()

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self.role, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the line process, which stops its workers in good order
                env=_SLEEPING_THREADS
                | {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"},
            )
        self._pipe, self._killed_for = Pipe(ours), None
        self._waiter.submit(self._pipe.send, self._config)

    def _reap(self) -> None:
        self._process.communicate()
        self._pipe.close()

    def _exchange(self, pipe: Pipe, job: object) -> Any:
        try:
            pipe.send(job)
            return pipe.recv()
        except (EOFError, OSError):
            return Failure(
                self._killed_for or f"the {self.role} process died (status {self._process.wait()})"
            )
        except Exception as error:  # unpickling runs a stage's own code
            return Failure(f"the result cannot be passed between processes: {error}")


def _serve(role: str, pipe: Pipe) -> None:
    from broomd.analyst import Analyst

    analyst = Analyst(pipe.recv())
    if role == "adaptation":
        analyst.load_trainer()
    while True:
        job = pipe.recv()
        outcome = analyst.adapt(job) if role == "adaptation" else analyst.analyse(job)
        try:
            pipe.send(outcome)
        except (PicklingError, TypeError, AttributeError) as error:
            pipe.send(Failure(f"the result cannot be pickled: {error}"))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    for ignored in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    # Priority belongs to a thread, and NumPy has started some already.
    for thread in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
        if sys.argv[1] == "adaptation":
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
        else:
            os.setpriority(
                os.PRIO_PROCESS, thread, min(os.getpriority(os.PRIO_PROCESS, thread) + _CUBE_NICENESS, 19)
            )
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        _serve(sys.argv[1], Pipe(socket.socket(fileno=int(sys.argv[2]))))
