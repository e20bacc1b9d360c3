"""Does the default map find the true cause? Trains small models on planted causes, and prints a Markdown table.

    python benchmarks/causes --cases build/causes --sheet causes.png
    python benchmarks/causes --cases build/causes-1 --seed 1 --tasks lstm_one_lag dna_motif

The score is a map's relevance on the cause, with the right sign, over all its absolute relevance: 1 is perfect, and
below 0 the cause counts for the wrong side. Taking the cause out changes the model's answer on every sample. Models and
the rivals' maps are kept in the folder of cases, so a second run only computes `auto`.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import folder  # noqa: E402
import numpy as np  # noqa: E402
import sheet  # noqa: E402
import tensorflow as tf  # noqa: E402
from rivals import rival_maps  # noqa: E402
from tasks import TASKS  # noqa: E402
from training import Case, train  # noqa: E402

import lrp  # noqa: E402

TITLES = {
    "auto": "`auto`",
    "deeplift": "DeepLIFT",
    "integrated_gradients": "Integrated gradients",
    "gradient_x_input": "Gradient × input",
    "occlusion": "Occlusion",
    "occlusion_3_wide": "Occlusion, 3 wide",
    "epsilon_plus": "`epsilon_plus`",
    "epsilon_gamma_box": "`epsilon_gamma_box`",
}


def share_on_cause(relevance: np.ndarray, case: Case) -> float:
    """The mean over the samples. An empty map scores 0."""
    values = tuple(range(1, relevance.ndim))
    on_cause = case.sign * relevance.sum(axis=values, where=case.cause)
    return float(np.mean(on_cause / np.abs(relevance).sum(axis=values).clip(np.finfo("float32").tiny)))


def add_case(cases: Path, name: str, seed: int) -> None:
    case = train(name, seed)
    maps = rival_maps(case)
    scores = {method: round(share_on_cause(relevance, case), 3) for method, relevance in maps.items()}
    folder.save(cases, name, seed, case, maps, scores)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_scores(label: str, scores: dict[str, float]) -> None:
    cells = {method: f"{score:z.2f}".replace("-", "−") for method, score in scores.items()}
    best = cells[max(scores, key=scores.get)]
    cells = {method: f"**{cell}**" if cell == best else cell for method, cell in cells.items()}
    print_row(label, *(cells.get(method, "") for method in TITLES))


def print_summary(rows: list[dict[str, float]]) -> None:
    on_all = [method for method in TITLES if all(method in row for row in rows)]
    print_scores("Mean", {method: np.mean([row[method] for row in rows]) for method in on_all})
    print_scores("Worst", {method: min(row[method] for row in rows) for method in on_all})
    auto = np.array([row["auto"] for row in rows])
    best = np.array([max(score for method, score in row.items() if method != "auto") for row in rows])
    print(
        f"\nThe best rival of each task averages {best.mean():.2f}, and `auto` {auto.mean():.2f}. "
        f"`auto` reaches 0.8 of the best rival on {np.sum(auto >= 0.8 * best)} of {len(rows)} tasks."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=Path, required=True, help="the folder that keeps the trained cases of one seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK")
    parser.add_argument("--sheet", type=Path, help="where to write a picture of each task's first maps")
    arguments = parser.parse_args()
    cases = arguments.cases
    if others := folder.seeds(cases) - {arguments.seed}:
        parser.error(f"{cases} was trained with --seed {min(others)}. Give that seed, or another folder.")

    # The models are too small to gain from threads, and one thread makes the sums repeatable.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    print_row("Task", *TITLES.values())
    print_row("---", *["---:"] * len(TITLES))
    rows = []
    results = {}
    for name in arguments.tasks:
        if name not in folder.rival_scores(cases):
            add_case(cases, name, arguments.seed)
        case, maps = folder.load(cases, name)
        maps["auto"] = lrp.explain(case.model, case.x, case.target).relevance
        results[name] = case, maps
        rows.append({method: share_on_cause(relevance, case) for method, relevance in maps.items()})
        print_scores(f"`{name}`", rows[-1])
    print_summary(rows)
    if arguments.sheet:
        sheet.draw(arguments.sheet, results, list(TITLES))


if __name__ == "__main__":
    main()
