"""Run pieces of work in threads, in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit: Any = None
_blas_controller = cache(ThreadpoolController)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread. The setting is global, so overlapping users are counted."""
    global _blas_users, _blas_limit
    with _blas_lock:
        if not _blas_users:
            _blas_limit = _blas_controller().limit(limits=1, user_api="blas")
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.restore_original_limits()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as scikit-learn does. Work that already runs in our threads gets one."""
    return 1 if getattr(_worker, "active", False) else effective_n_jobs(n_jobs)


@contextmanager
def as_worker() -> Iterator[None]:
    """Mark this thread as one of many, so that its work starts no threads of its own."""
    before, _worker.active = getattr(_worker, "active", False), True
    try:
        yield
    finally:
        _worker.active = before


def in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    *,
    n_ahead: int | None = None,
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, working `n_ahead` of the consumer; by default a few."""
    n_threads = thread_count(n_jobs)
    if n_threads == 1:
        yield from map(function, items)
        return
    settings = get_config()

    def work(item: Item) -> Result:
        with as_worker(), config_context(**settings):
            return function(item)

    with single_threaded_blas():
        pool = ThreadPoolExecutor(n_threads)
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > (n_ahead or 2 * n_threads):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def by_chunk(
    function: Callable[[slice], np.ndarray], n_rows: int, max_rows: int, n_jobs: int | None
) -> np.ndarray:
    """Apply a function to slices of at most `max_rows` rows, and stack the results."""
    n_threads = thread_count(n_jobs)
    n_chunks = -(-n_rows // max_rows)
    if n_rows > 1024:  # fewer rows are not worth starting a thread for
        n_chunks = -(-n_chunks // n_threads) * n_threads
    if n_chunks <= 1:
        return function(slice(0, n_rows))
    edges = [n_rows * i // n_chunks for i in range(n_chunks + 1)]
    return np.concatenate(list(in_threads(function, map(slice, edges, edges[1:]), n_jobs)))


def progress(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Pass items on, with a bar if standard error is a terminal and the work takes a while."""
    from tqdm import tqdm

    yield from tqdm(items, label, total, leave=False, delay=1, disable=None)
