"""Sharing an export among Ray actors. They write the maps; only this process marks samples as done."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from lrp._base.backend import TENSORFLOW_SETTINGS
from lrp._base.errors import Error, UnfinishedError, warn
from lrp._export.arguments import Arguments
from lrp._export.preparing import Say
from lrp._export.resources import resources
from lrp._export.stream import PATIENCE, Groups
from lrp._export.worker import Setup, Worker
from lrp._io.samples.batch import Batch, rows_per_megabyte
from lrp._io.samples.samples import Run, cut, reason
from lrp._io.store.store import Store

_ATTEMPTS = 3  # of workers at the same samples, and of a worker to start again
_TASK_CHUNKS = 32  # at most


@dataclass
class _Task:
    runs: list[Run]  # what is left of it
    deaths: int = 0  # of workers, since the last receipt

    def strike_off(self, receipts: list[Batch]) -> None:
        index = np.concatenate([batch.index for batch in receipts])
        self.runs = [rest for run in self.runs for rest in run.where(~np.isin(np.arange(run.first, run.stop), index))]
        self.deaths = 0


class WorkerPool:
    """Ray restarts a worker that dies, and repeats its `start`.

    It must not repeat other calls, since the work that was under way died with it. So the pool hands on what a
    dead worker has not reported. Workers that the cluster has no room for wait, which makes an autoscaler add machines.
    """

    def __init__(self, parcel: bytes, example: Batch, arguments: Arguments, say: Say) -> None:
        count, each = resources([node["Resources"] for node in ray.nodes() if node["Alive"]], arguments, say)
        settings = {name: os.environ[name] for name in TENSORFLOW_SETTINGS if name in os.environ}
        settings["TF_NUM_INTRAOP_THREADS"] = str(max(1, math.ceil(each["CPU"])))
        self._setup = Setup(ray.put(parcel), settings, os.getcwd(), has_gpu=bool(each["GPU"]))
        self._example, self._say = example, say
        needs: dict[str, Any] = {"num_cpus": each["CPU"], "num_gpus": each["GPU"], "memory": each["memory"] or None}
        actor: Any = ray.remote(**needs, max_restarts=-1, max_task_retries=_ATTEMPTS)(Worker)
        self._workers = [actor.remote() for _ in range(count)]
        self._starting = {worker.start.remote(self._setup): worker for worker in self._workers}
        self._busy: dict[ray.ObjectRef, tuple[Any, _Task]] = {}
        self._idle: list[Any] = []

    def wait_for_one(self) -> None:
        while not (ready := ray.wait(list(self._starting), timeout=60)[0]):
            self._say("Ray: still waiting for a worker; the cluster may be busy, or still growing")
        self._finish_start(ready[0])

    def close(self) -> None:
        for worker in self._workers:
            with suppress(ConnectionError):  # of a `ray://` client; the cluster ends its workers by itself
                ray.kill(worker)

    def run(self, store: Store, runs: Iterable[Run], count: int | None) -> Groups:
        """Yield the workers' receipts. `count` is that of all samples, if it is known."""
        fresh, again = self._tasks(store, runs, count), deque[_Task]()
        while True:
            while self._idle and (task := again.popleft() if again else next(fresh, None)):
                worker = self._idle.pop()
                store.grow(task.runs[-1].stop)
                work = worker.work.options(max_task_retries=0)
                self._busy[work.remote(self._setup, store.location, task.runs)] = worker, task
            if self._idle and not self._busy:
                return
            yield []
            for ready in ray.wait([*self._busy, *self._starting], timeout=PATIENCE)[0]:
                try:
                    if ready in self._starting:
                        self._finish_start(ready)
                    else:
                        yield self._next_receipts(ready, again)
                except Error as error:
                    raise UnfinishedError(*error.args) from error

    def _tasks(self, store: Store, runs: Iterable[Run], count: int | None) -> Iterator[_Task]:
        """Whole chunks, and few enough of them at a time that the workers finish together."""
        rows = store.arrays[0].chunks[0] if store.maps else min(16, rows_per_megabyte(self._example.relevance))
        span = rows * (4 if count is None else min(_TASK_CHUNKS, math.ceil(count / (rows * len(self._workers) * 8))))
        for _, group in groupby(cut(runs, span), lambda run: run.first // span):
            yield _Task([replace(run, origin=run.origin.portable(run.rows)) for run in group])

    def _finish_start(self, start: ray.ObjectRef) -> None:
        try:
            ray.get(start)
        except RayTaskError as error:
            raise Error(f"A worker could not load the job. {reason(error.cause)}") from error
        except RayError as error:
            raise Error(
                f"The workers die as they start ({reason(error)}). Check that every machine has lrp installed, "
                "and memory enough for the model."
            ) from error
        self._idle.append(self._starting.pop(start))

    def _next_receipts(self, work: ray.ObjectRef, again: deque[_Task]) -> list[Batch]:
        worker, task = self._busy.pop(work)
        try:
            receipts, warned = ray.get(work)
        except RayTaskError as error:
            raise Error(reason(error.cause)) from error
        except RayError:
            return self._replace(worker, task, again)
        for text in warned:
            warn(text)
        if receipts is not None:
            task.strike_off(receipts)
            self._busy[worker.progress.options(max_task_retries=0).remote()] = worker, task
        elif task.runs:  # it was restarted between two calls
            return self._replace(worker, task, again)
        else:
            self._idle.append(worker)
        return receipts or []

    def _replace(self, worker: Any, task: _Task, again: deque[_Task]) -> list[Batch]:
        self._say("Ray: a worker was lost; starting another")
        ray.kill(worker, no_restart=False)  # if it is only out of reach, it must write no more
        self._starting[worker.start.remote(self._setup)] = worker
        task.deaths += 1
        if task.deaths == _ATTEMPTS:
            why = f"{_ATTEMPTS} workers died at this sample or one near it. Try a smaller --batch-size."
            return [Batch.of(range(run.first, run.stop), run.names, why) for run in task.runs]
        again += [task] if task.runs else []
        return []
