"""Make the analyzer of an export from the user's model and options."""

import os
from pathlib import Path
from typing import TypeAlias

import keras

from lrp._base.errors import Error
from lrp._base.models import preprocessor_of
from lrp._explain import Analyzer, options_of
from lrp._explain.rule_tables import Rules
from lrp._export.options import ExportOptions
from lrp._io.models import load_model
from lrp._io.samples.collection import Samples
from lrp._io.samples.spec import raw_spec
from lrp.rules import from_json

Model: TypeAlias = keras.Model | Analyzer | str | os.PathLike


def analyzer_for(model: Model, options: ExportOptions) -> Analyzer:
    if isinstance(model, str | os.PathLike):
        model = load_model(model, weights=options.weights, custom_objects=options.custom_objects, trust=options.trust)
    if not isinstance(model, Analyzer):
        return Analyzer(model, _rules(options), head=options.head, feature_names=options.feature_names)
    if options.rules is not None:
        raise Error("An analyzer has its rules already. Pass the model with rules, or the analyzer alone.")
    if options.feature_names is None:
        return model
    with_names = options_of(model)
    with_names["feature_names"] = options.feature_names
    return Analyzer(model.model, **with_names)


def wants_own_preprocessor(analyzer: Analyzer, options: ExportOptions) -> bool | None:
    """Tell whether the samples go through the model's own preprocessor. It is None if that depends on what they are."""
    of_analyzer = options_of(analyzer)["preprocess"]
    wanted = of_analyzer if options.preprocess is None else options.preprocess == "model"
    if of_analyzer not in (None, wanted):
        raise Error(
            f"The analyzer has preprocess={of_analyzer}, and the export's `preprocess` says otherwise. Leave one out."
        )
    if wanted and raw_spec(analyzer.model) is None:
        raise Error("The model has no preprocessor of its own for texts or images. Choose another --preprocess.")
    return wanted


def for_samples(analyzer: Analyzer, samples: Samples, wants_own: bool | None) -> Analyzer:
    """Return an analyzer that is told what the samples are, since reading turns tables and images into plain arrays."""
    raw = raw_spec(analyzer.model)
    if wants_own is None and not samples.is_raw and raw is not None and not raw.is_text:  # token ids leave no doubt
        raise Error(
            "The model carries a preprocessor, which predict() applies, and pixels that are not uint8 may be raw or "
            "preprocessed already. Choose --preprocess model for raw ones, or --preprocess none for the others. "
            "In Python, that is preprocess=."
        )
    options = options_of(analyzer)
    has_columns = len(samples.specs) > 1 and bool(samples.features) and options["masks"] is None
    has_preprocessor = preprocessor_of(analyzer.model) is not None and options["preprocess"] is None
    if has_columns:
        options["masks"] = ()  # a column is data, whatever its name and type
    if has_preprocessor:
        options["preprocess"] = samples.is_raw
    return Analyzer(analyzer.model, **options) if has_columns or has_preprocessor else analyzer


def _rules(options: ExportOptions) -> Rules | None:
    if options.rules_file is None:
        assert not isinstance(options.rules, os.PathLike)
        return options.rules
    try:
        return from_json(Path(options.rules_file).read_bytes())
    except Error as error:
        raise Error(f"{options.rules_file}: {error}") from error
