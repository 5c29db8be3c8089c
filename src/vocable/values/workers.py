"""Running one job on many inputs: on this computer's threads, or on a Ray cluster."""

import logging
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from multiprocessing import active_children, get_context
from typing import Any, TypeVar

from vocable.values.errors import VocableError
from vocable.values.machine import core_count

Input = TypeVar("Input")
Result = TypeVar("Result")
_RETRIES, _CONNECT_SECONDS = 3, 5
_GPU_STREAMS = 2
_connected: set[str] = set()


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    remote: bool = False  # Then jobs travel by value, and the workers must see the same files at the same paths.

    def run(
        self, job: Callable[[Input], Result], inputs: Iterable[Input], tick: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Input, Future[Result]]]:
        """Yield each job as it finishes, with only a few waiting. `tick` is called at least twice a second."""
        queue, room = iter(inputs), 1 if isinstance(self.executor, _InTurn) else 2 * self.count
        running: dict[Future[Result], Input] = {}
        try:
            while True:
                running |= {self.executor.submit(job, x): x for x in islice(queue, room - len(running))}
                if not running:
                    return
                # The timeout also lets Windows deliver a Ctrl-C.
                for future in wait(running, 0.5, FIRST_COMPLETED).done:
                    yield running.pop(future), future
                tick()
        finally:
            for future in running:
                future.cancel()


def _outcome(job: Callable[..., Any], *arguments: Any) -> tuple[Any, VocableError | None]:
    """Ray would wrap an error in a traceback, which is not for users."""
    try:
        return job(*arguments), None
    except VocableError as error:
        return None, error


class _RayExecutor(Executor):
    def __init__(self, gpus: int) -> None:
        import ray

        # Without max_calls, Ray would start a new process for each job on a GPU.
        self._task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_outcome)

    def submit(self, job: Callable[..., Result], /, *arguments: Any, **_: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()

        def settle(remote: Future[tuple[Result, VocableError | None]]) -> None:
            if failure := remote.exception():
                future.set_exception(VocableError(f"a Ray worker failed: {str(failure).strip().splitlines()[-1]}"))
                return
            result, error = remote.result()
            future.set_exception(error) if error else future.set_result(result)

        self._task.remote(job, *arguments).future().add_done_callback(settle)
        return future


def _connect(address: str) -> None:
    """The connection is kept, so that later calls find their workers warm. One that the caller made is used too."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if _connected - {address}:
        ray.shutdown()
        _connected.clear()
    if ray.is_initialized():
        return
    try:
        if place := re.fullmatch(r"(?:ray://)?([\w.-]+):([0-9]{1,5})", address):  # Ray would try for many minutes.
            socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
        elif address not in ("auto", "local"):
            raise ValueError("give HOST:PORT, or auto")
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, OverflowError) as error:
        raise VocableError(f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())}") from error
    _connected.add(address)


@contextmanager
def workers(ray_address: str | None = None, gpu: bool = False, spare: int = 0) -> Iterator[Workers]:
    """`spare` more threads than cores suit jobs that mostly wait for others."""
    if ray_address is None:
        count = min(core_count(), _GPU_STREAMS) if gpu else core_count() + spare
        with ThreadPoolExecutor(count) as threads:
            yield Workers(threads, count)
        return
    _connect(ray_address)
    import ray

    if not (count := int(ray.cluster_resources().get("GPU" if gpu else "CPU", 0))):
        raise VocableError(f"the Ray cluster at {ray_address} has no {'GPU' if gpu else 'processor'} to work on")
    yield Workers(_RayExecutor(int(gpu)), count, remote=True)


class _InTurn(Executor):
    """Runs each job as it is given, on the caller's thread, where Ctrl-C reaches it."""

    def submit(self, job: Callable[..., Result], /, *arguments: Any, **_: Any) -> Future[Result]:
        future: Future[Result] = Future()
        result, error = _outcome(job, *arguments)
        future.set_exception(error) if error else future.set_result(result)
        return future


def _limit_threads(count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(count)


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """For jobs that each seed and use a whole library. They share the cores out evenly."""
    if count == 1:
        yield Workers(_InTurn(), 1)
        return
    with ProcessPoolExecutor(count, get_context("spawn"), _limit_threads, (max(core_count() // count, 1),)) as pool:
        try:
            yield Workers(pool, count)
        except BaseException:
            for child in active_children():  # Their work is resumable, and may take hours.
                child.terminate()
            raise
