"""Trained cases on disk, so that a later run only has to compute the default map.

A task has its model in NAME.keras, its samples in NAME.npz, its rivals' maps in maps/NAME.npz, and their scores in
rivals.json. That file is written last, so a task that it names is whole.
"""

import json
from pathlib import Path

import keras
import numpy as np
from training import Case


def rival_scores(folder: Path) -> dict[str, dict[str, float]]:
    path = folder / "rivals.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(folder: Path, name: str, seed: int, case: Case, maps: dict[str, np.ndarray], scores: dict[str, float]) -> None:
    (folder / "maps").mkdir(parents=True, exist_ok=True)
    case.model.save(folder / f"{name}.keras")
    np.savez(folder / f"{name}.npz", x=case.x, target=case.target, cause=case.cause, sign=case.sign, seed=seed)
    np.savez(folder / "maps" / f"{name}.npz", **maps)
    draft = folder / "rivals.draft"
    draft.write_text(json.dumps(rival_scores(folder) | {name: scores}, indent=1))
    draft.replace(folder / "rivals.json")


def seeds(folder: Path) -> set[int]:
    return {int(np.load(folder / f"{name}.npz")["seed"]) for name in rival_scores(folder)}


def load(folder: Path, name: str) -> tuple[Case, dict[str, np.ndarray]]:
    """A case, and its rivals' maps."""
    model = keras.saving.load_model(folder / f"{name}.keras")
    arrays = np.load(folder / f"{name}.npz")
    case = Case(model, arrays["x"], int(arrays["target"]), arrays["cause"], arrays["sign"])
    return case, dict(np.load(folder / "maps" / f"{name}.npz"))
