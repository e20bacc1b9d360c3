"""Share a cluster's cores, GPUs and memory among the workers, and keep them from the process that drives them."""

import math
import os

from lrp._base.errors import Error, warn
from lrp._export.options import ExportOptions
from lrp._io.messages import Say

Resources = dict[str, float]  # by Ray's names: CPU, GPU, and memory in bytes

_CORES_PER_WORKER = 4  # where the user does not say how many workers there are


def resources(nodes: list[Resources], options: ExportOptions, say: Say) -> tuple[int, Resources]:
    """Return the number of workers, and what each asks for."""
    asked = {"CPU": options.worker_cpus, "GPU": options.worker_gpus, "memory": options.worker_memory}
    given = {kind: amount * (2**30 if kind == "memory" else 1) for kind, amount in asked.items() if amount is not None}
    if given.get("GPU") == 0:
        nodes = [node | {"GPU": 0} for node in nodes]
    count = options.workers
    if count is None and any(given.values()):
        count = max(1, _room(nodes, given))
        has_gpus = any(node.get("GPU") for node in nodes)
        if not given.get("GPU" if has_gpus else "CPU"):  # the rest only limits their number
            count = min(count, _share(nodes, None)[0])
    count, cores, gpus = _share(nodes, count)
    # Workers that were cut down to fit the machines of the moment would never make an autoscaler add any.
    if options.ray != "local":
        cores = cores if gpus else max(1, cores)
        gpus = math.ceil(gpus)
    each = {"CPU": cores, "GPU": gpus, "memory": 0} | given
    room = min(count, _room(nodes, each))
    workers = f"{count} workers with {_described(each)} each" if count > 1 else f"1 worker with {_described(each)}"
    if room < count and options.ray == "local":
        raise Error(f"This machine has {_described(nodes[0])}, which is too little for {workers}. Ask for less.")
    waiting = f"; {count - room} can start only once the cluster grows" if room < count else ""
    say(f"Ray: starting {workers}{waiting}")
    return count, each


def spare_gpus(options: ExportOptions, hide: bool) -> None:
    """Keep this process from taking all of a GPU's memory. A user's own process keeps its GPUs, and takes only some."""
    import tensorflow as tf

    try:
        if hide:
            tf.config.set_visible_devices([], "GPU")  # the workers would inherit CUDA_VISIBLE_DEVICES
        for gpu in tf.config.get_visible_devices("GPU"):
            if tf.config.get_logical_device_configuration(gpu) is None:  # else the user has set a limit
                tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError as error:  # TensorFlow has started already
        if os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true" or options.worker_gpus == 0:
            return
        problem = (
            "This process holds its GPUs' memory, which leaves none for Ray workers on this machine. "
            "Set TF_FORCE_GPU_ALLOW_GROWTH=true before TensorFlow starts, or use the command `lrp export`."
        )
        if options.ray == "local":
            raise Error(problem) from error
        warn(problem)  # Another cluster may well have other GPUs.


def _share(nodes: list[Resources], workers: int | None) -> tuple[int, float, float]:
    """Return the number of workers, and the cores and GPUs of each: a GPU if there are any, or an equal part of one."""
    nodes = [node for node in nodes if node.get("GPU")] or [node for node in nodes if node.get("CPU")] or [{"CPU": 1}]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    cores = int(sum(node.get("CPU", 0) for node in nodes))
    workers = workers or gpus or max(len(nodes), cores // _CORES_PER_WORKER)
    if gpus:
        per_gpu = math.ceil(workers / gpus)
        each = min(node.get("CPU", 0) / node["GPU"] for node in nodes) / per_gpu
        return workers, _whole_or_part(each), _whole_or_part(1 / per_gpu)
    # The most cores that so many workers can each have, given that none spans two machines.
    sizes = range(int(max(node["CPU"] for node in nodes)), 0, -1)
    fitting = (size for size in sizes if _room(nodes, {"CPU": size}) >= workers)
    return workers, next(fitting, None) or _whole_or_part(1 / math.ceil(workers / max(cores, 1))), 0


def _room(nodes: list[Resources], each: Resources) -> int:
    """Count how many such workers fit. A part of a GPU lies on one GPU."""

    def fitting(node: Resources, kind: str) -> int:
        has = node.get(kind, 0)
        needs = each[kind]
        return int(has * int(1 / needs) if kind == "GPU" and needs < 1 else has / needs + 1e-9)

    return sum(min(fitting(node, kind) for kind in each if each[kind]) for node in nodes)


def _described(amounts: Resources) -> str:
    units = ("CPU", "CPU", 1), ("GPU", "GPU", 1), ("memory", "GiB", 2**30)
    return ", ".join(f"{amounts[kind] / size:.3g} {unit}" for kind, unit, size in units if amounts.get(kind))


def _whole_or_part(amount: float) -> float:
    """Round down to what Ray takes: whole numbers, or fractions below one."""
    return math.floor(amount) if amount >= 1 else math.floor(amount * 1000) / 1000
