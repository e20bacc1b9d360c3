"""Share an export among Ray actors. They write the maps, and only this process marks samples as done."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from lrp._base.backend import TENSORFLOW_SETTINGS
from lrp._base.errors import Error, UnfinishedError, warn
from lrp._export.cluster.resources import resources
from lrp._export.cluster.worker import Setup, Worker
from lrp._export.options import ExportOptions
from lrp._io.batch import PATIENCE, Batch, BatchStream, rows_per_megabyte
from lrp._io.messages import Say, reason
from lrp._io.samples.origins import SampleRange, cut
from lrp._io.store.store import Store

_Actor: TypeAlias = Any  # a `Worker` in another process; Ray makes its methods at run time

_ATTEMPTS = 3  # of workers at the same samples, and of a worker to start again
_TASK_CHUNKS = 32  # at most


@dataclass
class _Task:
    """A _Task holds the samples that one worker is given at a time."""

    ranges: list[SampleRange]  # what is left of it
    deaths: int = 0  # of workers, since one last wrote a sample

    def strike_off(self, written: list[Batch]) -> None:
        index = np.concatenate([batch.index for batch in written])
        self.ranges = [rest for part in self.ranges for rest in part.without(index)]
        self.deaths = 0


class WorkerPool:
    """A WorkerPool hands tasks to the workers, and to another worker what a dead one has not reported.

    Ray restarts a worker that dies, and repeats its `start`. It must not repeat other calls, since the work that was
    under way died with it. Workers that the cluster has no room for wait, which makes an autoscaler add machines.
    """

    def __init__(self, parcel: bytes, example: Batch, options: ExportOptions, say: Say) -> None:
        count, each = resources([node["Resources"] for node in ray.nodes() if node["Alive"]], options, say)
        settings = {name: os.environ[name] for name in TENSORFLOW_SETTINGS if name in os.environ}
        settings["TF_NUM_INTRAOP_THREADS"] = str(max(1, math.ceil(each["CPU"])))
        self._setup = Setup(ray.put(parcel), settings, os.getcwd(), has_gpu=bool(each["GPU"]))
        self._example = example
        self._say = say
        actor: _Actor = ray.remote(Worker)
        actor = actor.options(
            num_cpus=each["CPU"],
            num_gpus=each["GPU"],
            memory=each["memory"] or None,
            max_restarts=-1,
            max_task_retries=_ATTEMPTS,
        )
        self._workers = [actor.remote() for _ in range(count)]
        self._starting = {worker.start.remote(self._setup): worker for worker in self._workers}
        self._busy: dict[ray.ObjectRef, tuple[_Actor, _Task]] = {}
        self._idle: list[_Actor] = []

    def wait_for_one(self) -> None:
        while True:
            ready, _ = ray.wait(list(self._starting), timeout=60)
            if ready:
                self._finish_start(ready[0])
                return
            self._say("Ray: still waiting for a worker; the cluster may be busy, or still growing")

    def close(self) -> None:
        for worker in self._workers:
            with suppress(ConnectionError):  # of a `ray://` client; the cluster ends its workers by itself
                ray.kill(worker)

    def write(self, store: Store, ranges: Iterable[SampleRange], count: int | None) -> BatchStream:
        """Do what `Pipeline.write` does, in the workers. `count` is that of all samples, if it is known."""
        fresh = self._tasks(store, ranges, count)
        again = deque[_Task]()
        while True:
            while self._idle:
                task = again.popleft() if again else next(fresh, None)
                if task is None:
                    break
                self._hand_out(task, store)
            if self._idle and not self._busy:
                return
            yield []
            for ready in ray.wait([*self._busy, *self._starting], timeout=PATIENCE)[0]:
                try:
                    if ready in self._starting:
                        self._finish_start(ready)
                    else:
                        yield self._collect(ready, again)
                except Error as error:
                    raise UnfinishedError(*error.args) from error

    def _tasks(self, store: Store, ranges: Iterable[SampleRange], count: int | None) -> Iterator[_Task]:
        """Yield tasks of whole chunks, with few enough of them that the workers finish together."""
        rows = store.arrays[0].chunks[0] if store.maps else min(16, rows_per_megabyte(self._example.relevance))
        chunks = 4 if count is None else min(_TASK_CHUNKS, math.ceil(count / (rows * len(self._workers) * 8)))
        size = rows * chunks
        for _, parts in groupby(cut(ranges, size), lambda part: part.first // size):
            yield _Task([replace(part, origin=part.origin.portable(part.rows)) for part in parts])

    def _hand_out(self, task: _Task, store: Store) -> None:
        worker = self._idle.pop()
        store.grow(task.ranges[-1].stop)
        call = worker.work.options(max_task_retries=0).remote(self._setup, store.location, task.ranges)
        self._busy[call] = worker, task

    def _finish_start(self, call: ray.ObjectRef) -> None:
        try:
            ray.get(call)
        except RayTaskError as error:
            raise Error(f"A worker could not load the job. {reason(error.cause)}") from error
        except RayError as error:
            raise Error(
                f"The workers die as they start ({reason(error)}). Check that every machine has lrp installed, "
                "and memory enough for the model."
            ) from error
        self._idle.append(self._starting.pop(call))

    def _collect(self, call: ray.ObjectRef, again: deque[_Task]) -> list[Batch]:
        """Return the samples that a worker has reported, and let it go on."""
        worker, task = self._busy.pop(call)
        try:
            written, warned = ray.get(call)
        except RayTaskError as error:
            raise Error(reason(error.cause)) from error
        except RayError:
            return self._replace(worker, task, again)
        for text in warned:
            warn(text)
        if written is not None:
            task.strike_off(written)
            self._busy[worker.progress.options(max_task_retries=0).remote()] = worker, task
        elif task.ranges:  # it was restarted between two calls
            return self._replace(worker, task, again)
        else:
            self._idle.append(worker)
        return written or []

    def _replace(self, worker: _Actor, task: _Task, again: deque[_Task]) -> list[Batch]:
        """Restart a lost worker. Return its samples as failed if too many workers have died at them."""
        self._say("Ray: a worker was lost; starting another")
        ray.kill(worker, no_restart=False)  # if it is only out of reach, it must write no more
        self._starting[worker.start.remote(self._setup)] = worker
        task.deaths += 1
        if task.deaths == _ATTEMPTS:
            why = f"{_ATTEMPTS} workers died at this sample or one near it. Try a smaller --batch-size."
            return [Batch.of(range(part.first, part.stop), part.names, why) for part in task.ranges]
        if task.ranges:
            again.append(task)
        return []
