"""Models' files, written by hand as each release of Keras would."""

import base64
import json
import marshal
import zipfile

import h5py


def layer(kind, name, *sources, **settings):
    """An entry as Keras 1 and 2 wrote it."""
    nodes = [[[source, 0, 0, {}] for source in sources]] if sources else []
    return {"class_name": kind, "name": name, "config": {"name": name, **settings}, "inbound_nodes": nodes}


def start(*shape, dtype="float32"):
    return layer("InputLayer", "x", batch_input_shape=[None, *shape], dtype=dtype)


def functional(*layers, outputs=None):
    ends = [[name, 0, 0] for name in outputs or [layers[-1]["name"]]]
    config = {"name": "model", "layers": list(layers), "input_layers": [["x", 0, 0]], "output_layers": ends}
    return {"class_name": "Model", "config": config}


def bytecode(source):
    """The code, the defaults and the closure of a function, as Keras stores them."""
    return [base64.b64encode(marshal.dumps(eval(source).__code__)).decode(), None, None]


def write_h5(path, config, version="2.15.0", weights=None, backend="tensorflow", **attributes):
    """`weights` has the arrays of each layer by its name."""
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version=version, backend=backend, **attributes)
        group = file.create_group("model_weights")
        group.attrs["layer_names"] = list(weights or ())
        for name, arrays in (weights or {}).items():
            group.create_group(name).attrs["weight_names"] = [f"w{at}:0" for at in range(len(arrays))]
            for at, array in enumerate(arrays):
                group[name][f"w{at}:0"] = array
    return path


def config_of(archive):
    with zipfile.ZipFile(archive) as opened:
        return json.loads(opened.read("config.json"))


def rewrite(source, path, config=None, version=None, **members):
    """A copy of a .keras file with another description, another release or other members."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()} | members
        if config is not None:
            members["config.json"] = json.dumps(config)
        if version is not None:
            members["metadata.json"] = json.dumps({"keras_version": version})
        for name, content in members.items():
            new.writestr(name, content)
    return path


def with_settings(source, path, name, version=None, **settings):
    """A copy of a .keras file in which the layer of this name has other settings."""
    config = config_of(source)
    next(entry for entry in config["config"]["layers"] if entry["config"]["name"] == name)["config"].update(settings)
    return rewrite(source, path, config, version)
