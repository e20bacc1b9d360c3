"""Turn the findings into the data that the page's script reads (script/data.js)."""

from collections.abc import Mapping

import numpy as np

from lrp._report.encoding import PALETTE, rounded
from lrp._report.findings import Findings
from lrp._report.groups import EXAMPLE_COUNT, ClassFindings, Strategy
from lrp._report.selection import PictureSelection


def samples_data(findings: Findings, names: np.ndarray) -> dict[str, object]:
    """Return the data about the samples, as lists with a value for each row. A row without a map has no target.

    Samples share the start of their name, which is a folder or a file of many, so each start is stored once.
    """
    number_of_start: dict[str, int] = {}
    start_numbers = []
    ends = []
    for name in names:
        start, end = _split_name(str(name))
        start_numbers.append(number_of_start.setdefault(start, len(number_of_start)))
        ends.append(end)
    targets = zip(findings.target.tolist(), findings.done, strict=True)
    return {
        "start": start_numbers,
        "starts": list(number_of_start),
        "end": ends,
        "target": [target if is_done else None for target, is_done in targets],
        "score": rounded(findings.score, digits=4),
        "strategy": findings.strategy_of_row.tolist(),
        "outlier": rounded(findings.outlier_of_row),
        "label": None if findings.label is None else findings.label.tolist(),
        "predicted": None if findings.predicted is None else findings.predicted.tolist(),
        # Most confidences are close to 1, where rounding them would lose their order.
        "doubt": None if findings.confidence is None else rounded(1 - findings.confidence, digits=4),
    }


def model_data(findings: Findings, class_names: Mapping[int, str], selection: PictureSelection) -> dict[str, object]:
    """Return the data about the export as a whole, and about its classes, strategies and concepts."""
    return {
        "score": findings.subject.score,
        "kinds": selection.kinds,
        "rankings": {name: rows[:EXAMPLE_COUNT].tolist() for name, rows in findings.rankings.items()},
        "classes": [_class_data(found, selection) for found in findings.classes],
        "clustered": findings.are_clustered,
        "names": class_names,
        "layer": findings.layer,
        "top": findings.maps_per_sample,
        "palette": ["#" + bytes(colour).hex() for colour in PALETTE],
    }


def _split_name(name: str) -> tuple[str, str]:
    """Split a sample's name after its last slash, backslash or opening bracket."""
    cut = max(name.rfind("/"), name.rfind("\\"), name.rfind("[")) + 1
    return name[:cut], name[cut:]


def _class_data(found: ClassFindings, selection: PictureSelection) -> dict[str, object]:
    concepts = [
        {"channel": concept.channel, "share": round(concept.share, 4), "rows": concept.top_rows}
        for concept in found.concepts
    ]
    return {
        "target": found.target,
        "size": len(found.rows),
        "outliers": found.outliers,
        "concepts": concepts,
        "words": [(word, round(share, 4)) for word, share in selection.dominant_words.get(found, [])],
        "strategies": [_strategy_data(strategy, selection) for strategy in found.strategies],
    }


def _strategy_data(strategy: Strategy, selection: PictureSelection) -> dict[str, object]:
    return {
        "size": len(strategy.rows),
        "examples": strategy.examples,
        "separation": round(float(strategy.separation), 2),
        "apart": strategy.stands_apart,
        "channels": [(channel, round(share, 4)) for channel, share in strategy.channels],
        "averaged": selection.averaged_counts.get(strategy),
    }
