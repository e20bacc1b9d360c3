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
from lrp._report.encoding import as_json, size_in_bytes
from lrp._report.findings import Findings
from lrp._report.script_data import model_data, samples_data
from lrp._report.selection import PictureSelection
from lrp._report.shortcuts import ShortcutSection
from lrp._report.subject import NO_CLASS

# The files of the script, which are joined in this order.
_SCRIPT = (
    "elements", "formats", "data", "state", "pictures", "selection", "names", "cards",
    "overview", "class_page", "search", "gallery", "detail", "arrows", "main",
)  # fmt: skip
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

    def __init__(self, findings: Findings, class_names: dict[int, str], shortcuts: ShortcutSection) -> None:
        self._findings = findings
        self._shortcuts = shortcuts
        self._class_names = dict(class_names)
        if any(found.target == NO_CLASS for found in findings.classes):
            self._class_names[NO_CLASS] = "no class" if findings.subject.unit else "All samples"
        self._sample_names = findings.maps.source
        self._samples_json = as_json(samples_data(findings, self._sample_names))
        self.bytes_without_pictures = size_in_bytes(self._samples_json) + _BYTES_PER_STRATEGY * len(findings.strategies)
        self.bytes_without_pictures += shortcuts.size_in_bytes

    def render(self, selection: PictureSelection) -> str:
        findings = self._findings
        attributes = findings.maps.attributes
        script = "\n".join(['"use strict";', *(_read_asset(f"script/{name}.js") for name in _SCRIPT)])
        plan = attributes["plan"]["rules"]
        failures = [(self._sample_names[row], reason) for row, reason in findings.failures.items()]
        return _template().render(
            findings=findings,
            subject=findings.subject,
            shortcuts=self._shortcuts,
            rankings=findings.rankings,
            median_score=np.median(findings.score[findings.rows]) if len(findings.rows) else None,
            names=self._class_names,
            attributes=attributes,
            kinds=selection.kinds,
            dominant_words=selection.dominant_words,
            rules=Counter(_describe_rule(entry) for entry in plan).most_common(),
            rule_names=list(dict.fromkeys(_name_rule(entry) for entry in plan)),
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
                "model": as_json(model_data(findings, self._class_names, selection)),
                "pictures": as_json(selection.pictures),
            },
        )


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


def _percent(share: float) -> str:
    """Write a share as a percentage, which is never rounded to 0% or 100%."""
    if 0 < share < 1:
        share = np.clip(share, 0.001, 0.999)
    return f"{share:.1%}".replace(".0%", "%")


def _name_rule(entry: Mapping[str, object]) -> str:
    """Write an entry of the export's plan without its settings, such as "FromLevel(Gamma)"."""
    if "custom" in entry:
        return str(entry["custom"])[:60]
    inner_names = [_name_rule(value) for value in entry.values() if isinstance(value, dict)]
    return f"{entry['rule']}({', '.join(inner_names)})" if inner_names else str(entry["rule"])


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
