"""Submitting batches of slices to an executor, which does the scheduling."""

import itertools
import math
import pickle
import tempfile
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from tnet.contraction.slicing import Batch, Job
from tnet.linalg.scaled import Scaled
from tnet.memory.limits import resolve_memory_limit

MAX_PENDING_TASKS = 32
"""More tasks would occupy more workers, but each holds its result until its turn in the sum."""


def run_batches(job: Job, executor: Any, itemsize: int) -> Iterator[tuple[Batch, Scaled | None]]:
    """Yield each batch of `job` with its sum, in order, as `executor` computes them."""
    max_pending = _compute_max_pending(job, executor, itemsize)
    batches = job.slicing.generate_batches()
    with _share_job(job, executor) as handle:
        pending: deque[tuple[Batch, Any]] = deque()
        try:
            while True:
                for batch in itertools.islice(batches, max_pending - len(pending)):
                    pending.append((batch, executor.submit(_run_task, handle, batch)))
                if not pending:
                    return
                # A variable for the future would keep its result alive during the next tasks.
                yield pending[0][0], pending.popleft()[1].result()
        finally:
            for _, future in pending:
                future.cancel()


def _compute_max_pending(job: Job, executor: Any, itemsize: int) -> int:
    """Return the number of pending tasks that fit in the memory limit of this process."""
    slicing = job.slicing
    # A finished task holds its result in this process, and a running thread its whole slice.
    is_threaded = isinstance(executor, ThreadPoolExecutor)
    task_entries = slicing.slice_entries if is_threaded else slicing.program.entries[-1]
    max_entries = resolve_memory_limit(math.inf, job.memory_limit) / itemsize
    return int(max(1, min((max_entries - slicing.fixed_entries) / task_entries, MAX_PENDING_TASKS)))


class _JobWrapper:
    """An opaque container. Dask would traverse a tuple and serialise its items separately."""

    def __init__(self, job: Job) -> None:
        self.job = job


@contextmanager
def _share_job(job: Job, executor: Any) -> Iterator[Any]:
    """Yield a handle to `job`, so that its arrays are not serialised with each task."""
    wrapper = _JobWrapper(job)
    if hasattr(executor, "scatter"):
        # Scattered data is lost with its last replica, and Dask's memory manager drops spare
        # replicas. The scheduler keeps a task's arguments, so it can compute a lost result again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # It recommends scattering.
            future = executor.submit(_return_wrapper, wrapper, pure=False)
        yield future
    elif isinstance(executor, ProcessPoolExecutor):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "job")
            path.write_bytes(pickle.dumps(wrapper))
            yield path
    else:
        yield wrapper


def _return_wrapper(wrapper: _JobWrapper) -> _JobWrapper:
    return wrapper


@lru_cache(maxsize=1)
def _load_wrapper(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _run_task(handle: _JobWrapper | Path, batch: Batch) -> Scaled | None:
    wrapper: _JobWrapper = _load_wrapper(handle) if isinstance(handle, Path) else handle
    return wrapper.job.sum_batch(batch)
