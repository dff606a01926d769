"""Run a job, in threads or on a Dask cluster."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from sksoil._core.parallel import in_threads, progress
from sksoil._io.checkpoint import Checkpoint
from sksoil._io.jobs import Job, Piece, Plan


@contextmanager
def finished_pieces(
    job: Job,
    plan: Plan,
    n_jobs: int | None,
    client: Any = None,
    checkpoint: Checkpoint | None = None,
) -> Iterator[Iterable[Piece]]:
    """Work through the tiles in order. All work has stopped when the block ends."""
    windows = plan.windows()
    missing = windows if checkpoint is None else [w for w in windows if not checkpoint.has(w)]
    if client is None:
        results = in_threads(plan.compute, missing, n_jobs)
    else:
        from sksoil._io.cluster import on_cluster

        results = on_cluster(job, missing, client)
    with closing(results):
        pieces = results if checkpoint is None else checkpoint.merged(windows, results)
        yield filter(None, progress(pieces, len(windows), "Mapping"))
