"""Where points run: local processes, or a Dask cluster. Either is an ordinary Executor."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

from aiesim.errors import RefusedError

CONNECT_SECONDS = 10


@contextmanager
def local_processes(jobs: int | None) -> Iterator[Executor]:
    """Processes that end as soon as the sweep does, even if it is killed."""
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _follow_parent, (lifeline,))
    try:
        yield pool
    finally:
        held_end.close()
        pool.shutdown()
        lifeline.close()


def _follow_parent(lifeline: Connection) -> None:
    def exit_when_closed() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=exit_when_closed, daemon=True).start()


@contextmanager
def dask_cluster(address: str, notify: Callable[[str], None]) -> Iterator[Executor]:
    """Connects to a cluster, whose scheduler gives a lost worker's points to the others."""
    try:
        from distributed import Client
    except ImportError:
        raise RefusedError("a Dask cluster needs an extra: pip install 'aiesim[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs errors with tracebacks
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefusedError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            notify(f"The cluster at {address} has no workers yet; waiting for one.")
        yield client.get_executor(pure=False)
