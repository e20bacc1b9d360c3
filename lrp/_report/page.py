"""Fill in the page's template. The overview is HTML, and the script draws the pictures and other views from JSON."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from itertools import chain

import jinja2
import numpy as np

from lrp._base.version import __version__
from lrp._report.encoding import PALETTE, as_json, rounded, size_in_bytes
from lrp._report.findings import EXAMPLE_COUNT, ClassFindings, ConceptShare, Findings, Strategy
from lrp._report.selection import PictureSelection

_SUSPECTS_WITH_PICTURES = 3  # so that the mistakes are not far down
_MAX_LISTED_SUSPECTS = 24
_MAX_LISTED_FAILURES = 100
_MAX_MATRIX_CLASSES = 20
_BYTES_PER_STRATEGY = 400  # an estimate


class _ConfusionMatrix:
    """A _ConfusionMatrix counts the samples for each pair of a label and a prediction.

    Attributes:
        cells, labelled: the counts by pair, and by label.
        worst: the count of the commonest mistake, if there is any.
        classes: all classes, those in the commonest mistakes first.
        displayed: those that the page has room for, in ascending order.
    """

    def __init__(self, labels: list[int], predicted: list[int]) -> None:
        self.cells = Counter(zip(labels, predicted, strict=True))
        self.labelled = Counter(labels)
        pairs = sorted(self.cells, key=self._commonest_mistakes_first)
        self.worst = self.cells[pairs[0]]
        self.classes = list(dict.fromkeys(chain.from_iterable(pairs)))
        self.displayed = sorted(self.classes[:_MAX_MATRIX_CLASSES])

    def _commonest_mistakes_first(self, pair: tuple[int, int]) -> tuple[bool, int]:
        label, prediction = pair
        return label == prediction, -self.cells[pair]


class Page:
    """A Page turns the findings and the pictures into the report's HTML."""

    def __init__(self, findings: Findings, class_names: dict[int, str]) -> None:
        self._findings = findings
        self._class_names = class_names
        self._sample_names = findings.maps.source
        self._samples_json = as_json(self._samples_data())
        self.bytes_without_pictures = size_in_bytes(self._samples_json) + _BYTES_PER_STRATEGY * len(findings.strategies)

    def render(self, selection: PictureSelection) -> str:
        findings = self._findings
        attributes = findings.maps.attributes
        script = _read_asset("pictures.js") + _read_asset("views.js")
        rule_counts = Counter(_describe_rule(entry) for entry in attributes["plan"]["rules"])
        failures = [(self._sample_names[row], reason) for row, reason in findings.failures.items()]
        return _template().render(
            findings=findings,
            names=self._class_names,
            attributes=attributes,
            rules=rule_counts.most_common(),
            suspects=findings.suspects,
            example_count=EXAMPLE_COUNT,
            leading=_SUSPECTS_WITH_PICTURES,
            listed=_MAX_LISTED_SUSPECTS,
            confusion=_confusion_matrix(findings),
            failures=failures[:_MAX_LISTED_FAILURES],
            waiting=len(self._sample_names) - len(findings.rows) - len(findings.failures),
            left_out=findings.left_out + selection.left_out,
            version=__version__,
            style=_read_asset("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data={
                "samples": self._samples_json,
                "model": as_json(self._model_data(selection)),
                "pictures": as_json(selection.pictures),
            },
        )

    def _samples_data(self) -> dict[str, object]:
        """Return the script's data about the samples, as lists with a value for each row of the export.

        Samples share the start of their name, which is a folder or a file of many, so each start is stored once.
        """
        findings = self._findings
        number_of_start: dict[str, int] = {}
        start_numbers = []
        ends = []
        for name in self._sample_names:
            start, end = _split_name(str(name))
            start_numbers.append(number_of_start.setdefault(start, len(number_of_start)))
            ends.append(end)
        return {
            "start": start_numbers,
            "starts": list(number_of_start),
            "end": ends,
            "target": findings.target.tolist(),
            "score": rounded(findings.maps.score, digits=4),
            "strategy": findings.strategy_of_row.tolist(),
            "outlier": rounded(findings.outlier_of_row),
            "label": None if findings.label is None else findings.label.tolist(),
            "predicted": None if findings.predicted is None else findings.predicted.tolist(),
            "confidence": None if findings.confidence is None else rounded(findings.confidence, digits=4),
        }

    def _model_data(self, selection: PictureSelection) -> dict[str, object]:
        """Return the script's data about the classes, strategies and concepts."""
        findings = self._findings
        return {
            "classes": [_class_data(found, selection) for found in findings.classes],
            "names": self._class_names,
            "layer": findings.layer,
            "topSamples": findings.top_samples,
            "top": findings.maps_per_sample,
            "palette": ["#" + bytes(colour).hex() for colour in PALETTE],
        }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": _percent}
    return environment.get_template("page.html")


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _confusion_matrix(findings: Findings) -> _ConfusionMatrix | None:
    rows = findings.labelled_rows
    if findings.label is None or findings.predicted is None or not len(rows):
        return None
    return _ConfusionMatrix(findings.label[rows].tolist(), findings.predicted[rows].tolist())


def _split_name(name: str) -> tuple[str, str]:
    """Split a sample's name after its last slash, backslash or opening bracket."""
    cut = max(name.rfind("/"), name.rfind("\\"), name.rfind("[")) + 1
    return name[:cut], name[cut:]


def _class_data(found: ClassFindings, selection: PictureSelection) -> dict[str, object]:
    return {
        "target": found.target,
        "size": found.size,
        "outliers": found.outliers,
        "concepts": _concepts_data(found.concepts),
        "strategies": [_strategy_data(strategy, selection) for strategy in found.strategies],
    }


def _strategy_data(strategy: Strategy, selection: PictureSelection) -> dict[str, object]:
    return {
        "size": len(strategy.rows),
        "clustered": strategy.prototype is not None,
        "examples": strategy.examples,
        "separation": round(float(strategy.separation), 2),
        "suspect": strategy.is_suspect,
        "concepts": _concepts_data(strategy.concepts),
        "averaged": selection.averaged_counts.get(strategy),
    }


def _concepts_data(concepts: list[ConceptShare]) -> list[tuple[int, float]]:
    return [(concept.channel, round(concept.share, 4)) for concept in concepts]


def _percent(share: float) -> str:
    """Write a share as a percentage, which is never rounded to 0% or 100%."""
    if 0 < share < 1:
        share = np.clip(share, 0.001, 0.999)
    return f"{share:.1%}".replace(".0%", "%")


def _describe_rule(entry: Mapping[str, object]) -> str:
    """Write an entry of the export's plan as the call that makes its rule, such as "Gamma(gamma=0.25)"."""
    if "custom" in entry:
        return str(entry["custom"])
    settings = []
    for key, value in entry.items():
        if key in ("step", "rule") or value is None:
            continue
        if isinstance(value, dict):  # a rule inside this one
            value = _describe_rule(value)
        settings.append(f"{key}={value}")
    return f"{entry['rule']}({', '.join(settings)})"[:200]
