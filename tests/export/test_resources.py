"""tests/cli/test_ray.py runs real workers. GPUs are only described here."""

from unittest import mock

import pytest
import tensorflow as tf

import lrp
from lrp._export.cluster.resources import resources, spare_gpus
from lrp._export.options import ExportOptions

GIB = 2**30


@pytest.mark.parametrize(
    ("nodes", "asked", "expected", "waiting"),
    [
        ([{"CPU": 2}], {}, (1, 2, 0), 0),
        ([{"CPU": 2}], {"workers": 2}, (2, 1, 0), 0),
        ([{"CPU": 2}], {"workers": 5, "ray": "local"}, (5, 0.333, 0), 0),
        ([{"CPU": 2}], {"workers": 5}, (5, 1, 0), 3),
        ([{}], {}, (1, 1, 0), 1),
        ([{}], {"workers": 8, "worker_gpus": 1}, (8, 1, 1), 8),
        ([{}, {"CPU": 16}, {"CPU": 16}], {}, (8, 4, 0), 0),
        ([{"CPU": 16}, {"CPU": 16}], {"worker_cpus": 6}, (4, 6, 0), 0),
        ([{"CPU": 6}, {"CPU": 6}], {"workers": 3}, (3, 3, 0), 0),
        ([{"CPU": 64}, {"CPU": 8, "GPU": 2}, {"CPU": 16, "GPU": 1}], {}, (3, 4, 1), 0),
        ([{"CPU": 8, "GPU": 1}], {"workers": 2, "ray": "local"}, (2, 4, 0.5), 0),
        ([{"CPU": 8, "GPU": 1}], {"workers": 2}, (2, 4, 1), 1),
        ([{"CPU": 8, "GPU": 1}], {"worker_cpus": 2}, (1, 2, 1), 0),
        ([{"CPU": 8, "GPU": 2}], {"worker_gpus": 0.4}, (4, 2, 0.4), 0),
        ([{"CPU": 8, "GPU": 2}], {"worker_gpus": 0}, (2, 4, 0), 0),
        ([{"CPU": 16, "memory": 20 * GIB}], {"worker_memory": 8}, (2, 8, 0), 0),
        ([{"CPU": 16, "memory": 200 * GIB}], {"worker_memory": 1}, (4, 4, 0), 0),
    ],
)
def test_workers_get_what_was_asked_and_wait_where_there_is_no_room(nodes, asked, expected, waiting):
    said = []
    count, each = resources(nodes, ExportOptions(**{"ray": "auto"} | asked), said.append)
    assert (count, each["CPU"], each["GPU"], each["memory"]) == (*expected, asked.get("worker_memory", 0) * GIB)
    assert said[0].partition("; ")[2] == f"{waiting} can start only once the cluster grows" * bool(waiting)


def test_what_cannot_be_had_is_refused():
    with pytest.raises(lrp.Error, match="has 2 CPU, which is too little for 1 worker with 2 CPU, 1 GPU"):
        resources([{"CPU": 2}], ExportOptions(ray="local", worker_gpus=1), print)
    for asked in {"worker_cpus": 0}, {"worker_gpus": 1.5}, {"worker_memory": "8G"}, {"worker_gpus": float("nan")}:
        with pytest.raises(lrp.Error, match=next(iter(asked))):
            ExportOptions(ray="auto", **asked)
    with pytest.raises(lrp.Error, match="Workers run on Ray"):
        ExportOptions(worker_gpus=0)


def test_the_driver_leaves_the_gpus_memory_to_the_workers(monkeypatch):
    config, visible = mock.Mock(), ["gpu"]
    config.get_visible_devices.return_value, config.get_logical_device_configuration.return_value = visible, None
    config.set_visible_devices.side_effect = lambda devices, kind: visible.clear()
    monkeypatch.setattr(tf, "config", config)
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    spare_gpus(ExportOptions(ray="auto"), hide=False)
    config.experimental.set_memory_growth.assert_called_once_with("gpu", True)
    config.experimental.set_memory_growth.side_effect = RuntimeError("Physical devices cannot be modified")
    with pytest.warns(UserWarning, match="TF_FORCE_GPU_ALLOW_GROWTH"):
        spare_gpus(ExportOptions(ray="auto"), hide=False)
    with pytest.raises(lrp.Error, match="TF_FORCE_GPU_ALLOW_GROWTH"):
        spare_gpus(ExportOptions(ray="local"), hide=False)
    spare_gpus(ExportOptions(ray="local", worker_gpus=0), hide=False)
    spare_gpus(ExportOptions(ray="auto"), hide=True)
    config.set_visible_devices.assert_called_once_with([], "GPU")
