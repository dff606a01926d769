"""Hand tiles to Dask, which does all the scheduling."""

import pickle
import uuid
from collections import deque
from collections.abc import Generator
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
from rasterio.windows import Window

from sksoil._core.optional import require
from sksoil._core.parallel import as_worker
from sksoil._io.jobs import Job, Piece, Plan

distributed = require("distributed", "dask")

_TILES_PER_TASK = 8  # a task opens the files once


def _compute(job: Job, windows: list[Window]) -> list[Piece | None]:
    with as_worker(), job() as plan:
        return list(map(plan.compute, windows))


class _Delivery(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """Brings a job to each worker once, also to one that replaces another in mid-run."""

    def __init__(self, job: Job) -> None:
        self.pickled = require("cloudpickle", "dask").dumps(job)

    @cached_property
    def job(self) -> Job:
        return pickle.loads(self.pickled)


def _compute_delivered(name: str, windows: list[Window]) -> list[Piece | None]:
    return _compute(distributed.get_worker().plugins[name].job, windows)


def on_cluster(job: Job, windows: list[Window], client: Any) -> Generator[Piece | None, None, None]:
    """Yield the tiles in order, with only a few tasks per worker thread under way."""
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a dask.distributed.Client; got {client!r}.")
    name = f"sksoil-{uuid.uuid4().hex}"
    running: deque[Any] = deque()
    client.register_plugin(_Delivery(job), name)
    try:
        ahead = 3 * max(sum(client.nthreads().values()), 2)
        size = int(np.clip(len(windows) // ahead, 1, _TILES_PER_TASK))
        for start in range(0, len(windows), size):
            running.append(client.submit(_compute_delivered, name, windows[start : start + size]))
            if len(running) > ahead:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        client.cancel(list(running))
        client.unregister_worker_plugin(name)


def _stacked(job: Job, window: Window, n_bands: int) -> np.ndarray:
    (piece,) = _compute(job, [window])
    if piece is None:
        return np.full((n_bands, window.height, window.width), np.nan, np.float32)
    return np.stack(list(piece.bands.values()))


def lazy_bands(job: Job, plan: Plan) -> dict[str, Any]:
    """Return a Dask array per band. Nothing is read until one is computed."""
    dask, arrays = require("dask", "dask"), require("dask.array", "dask")
    # Inside a partial, Dask does not take the job's own lazy rasters for inputs to load whole.
    shared = dask.delayed(partial(job), name=f"sksoil-{uuid.uuid4().hex}", traverse=False)
    names, task = plan.band_names(), dask.delayed(_stacked)

    def block(window: Window) -> Any:
        shape = len(names), window.height, window.width
        return arrays.from_delayed(task(shared, window, len(names)), shape, np.float32)

    rows = groupby(plan.windows(), key=lambda window: window.row_off)
    return dict(zip(names, arrays.block([[*map(block, row)] for _, row in rows]), strict=True))
