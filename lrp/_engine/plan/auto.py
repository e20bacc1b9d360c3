"""The default rules, with the reason for each. They use only what a user's predicate can see. See docs/rules.md."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import keras

from lrp._base.kinds import Kind
from lrp._engine.plan.plan import PlannedStep
from lrp._engine.plan.selectors import Because, Selector
from lrp.rules import (
    AttnLRP,
    BlendStride,
    CentredValues,
    DampSinks,
    Flat,
    FromBackground,
    FromLevel,
    FromZero,
    Gamma,
    Margin,
    Rule,
    Secant,
    ShareStride,
    SignedZPlus,
    Start,
    ValueOnly,
    WSquare,
    Z,
)

Entries = dict[Selector, Rule]

# Lower down, a large γ keeps noise out. Near the top, a small one keeps the classes apart.
_GAMMAS = {"lowest": 1.0, "second": 0.5, "third": 0.25, "top": 0.1}
# For a vision transformer's kernels, then its sums. So little keeps the class, and is steady only beside DampSinks.
_TOKEN_GAMMAS = {"lower": (0.03, 1.0), "upper": (0.015, 0.5)}
# From this depth on, one more forward pass is dear, and the z-rule on every step is noisy.
_DEEP = 16
_PIXELS = "its input is taken for pixels or voxels, where what stands out counts, bright or dark"
_PATCHES = "it embeds patches, within which a map would show its kernel"
BLURS_PIXELS = (_PIXELS, _PATCHES)  # the reasons that go with `BlendStride` on a first step
_SIGNAL = "a signal that rests away from zero is measured from its own level"
_SKIPS = "it skips positions, which would print a grid"
_STRIDES = "its stride would print a pattern"
_GATES = "gates count too, as far as the input moves them"


@cache
def table() -> Mapping[Selector, Rule]:
    """The first match wins. It is made once, so that its predicates compare equal."""
    return _at_the_output() | _at_the_input() | _in_between()


def _at_the_output() -> Entries:
    return {
        Because(_has_rivals, "the classes are rivals, so what all logits share does not count"): Start(apart=True),
        Because(_always, "shares that cancel exactly are shown too"): Start(),
        Because(_is_fourier, "any γ would give relevance to other frequencies"): Z(),
        Because(_gives_logits_in_grid, "any γ here would bring back what all logits share"): Z(),
        Because(
            _gives_picture_logits, "among many classes, a feature has to say more than it would by chance"
        ): Margin(),
        Because(_adds_up_signal, "no class is chosen, so the value is the sum of what speaks for and against"): Z(),
    }


def _at_the_input() -> Entries:
    rules: Entries = {
        Because(_copies, "it only cuts out patches, so relevance follows the cells"): WSquare(),
        Because(_embeds_patches, _PATCHES): BlendStride(Flat()),
    }
    for test, why, rule in (
        (_tests_background, f"{_PIXELS}; the background counts as far as it gives the answer alone", FromBackground()),
        (_reads_pixels, _PIXELS, FromBackground(test=False)),
    ):
        rules[Because(partial(_both, test, _blends_first_stride), f"{why}; {_STRIDES}")] = BlendStride(rule)
        rules[Because(test, why)] = rule
    return rules | {
        Because(partial(_classifies_signal, Kind.CONV), _SIGNAL): FromLevel(Gamma(1)),
        Because(partial(_classifies_signal, Kind.RECURRENT), f"{_GATES}; {_SIGNAL}"): FromLevel(Secant()),
    }


def _in_between() -> Entries:
    rules: Entries = {Because(partial(_is, Kind.RECURRENT), _GATES): Secant()}
    for quarter, (name, gamma) in enumerate(_GAMMAS.items()):
        test, where = partial(_is_in, quarter), f"in the {name} quarter"
        rules[Because(partial(_both, test, _strides_over_image), f"{where}; {_STRIDES}")] = BlendStride(Gamma(gamma))
        rules[Because(partial(_both, test, _skips_inputs), f"{where}; {_SKIPS}")] = ShareStride(Gamma(gamma))
        rules[Because(test, f"{where}; γ falls towards the top")] = Gamma(gamma)
    rules[Because(_projects_attention, "any γ here would forget which class the heads were asked about")] = Z()
    for half, (name, gammas) in enumerate(_TOKEN_GAMMAS.items()):
        why = f"in the {name} half of a vision transformer; γ falls towards the top"
        for role, gamma in zip((_mixes_channels, _joins_branches), gammas, strict=True):
            rules[Because(partial(_both, role, partial(_is_in_transformer, half)), why)] = Gamma(gamma)
    return rules | {
        Because(_always, "its value at 0 is a bias, which would reverse signs below 0"): FromZero(),
        Because(_skips_inputs, _SKIPS): ShareStride(Z()),
        Because(_pools_with_overlap, "a cell that wins several windows would print a dot"): BlendStride(SignedZPlus()),
        Because(_normalises_tokens, "a token that has become a sink does not say where"): DampSinks(),
        Because(_adds_positions, "where a patch nearly cancels its position, it would print a dot"): Z(bias=False),
        Because(_mixes_channels, "a small γ keeps noise out without smearing the map"): Gamma(0.1),
        Because(_joins_tokens, "a small γ tames branches that cancel, and keeps the class"): Gamma(0.5),
        Because(_joins_branches, "branches that cancel would blow up the z-rule"): Gamma(4),
        Because(_feeds_class_token, "what all patches have in common does not say where"): CentredValues(),
        Because(_attends_to_grid, "constant attention weights give smoother maps of a grid"): ValueOnly(),
        Because(partial(_is, Kind.ATTENTION), "where it looks counts as well as what it reads"): AttnLRP(),
        Because(partial(_is, Kind.DENSE), "evidence for and against both count"): Z(),
    }


def _is_fourier(step: PlannedStep) -> bool:
    return step.kind is Kind.CONV and isinstance(step.layer, keras.layers.STFTSpectrogram)


def _has_rivals(step: PlannedStep) -> bool:
    return step.model.output.is_rivals


def _gives_logits_in_grid(step: PlannedStep) -> bool:
    return _has_rivals(step) and step.makes_output and step.height is not None and not step.first


def _gives_picture_logits(step: PlannedStep) -> bool:
    """The dense layer that gives the logits of a deep model of pictures.

    Not so after a class token, whose features have no places, so that a charge on them only wipes out the evidence.
    """
    model = step.model
    if step.after_class_token:
        return False
    gives_logits = step.kind is Kind.DENSE and step.makes_output and step.height is None
    is_for_whole_picture = step.after_picture and not model.output.has_positions
    return _has_rivals(step) and gives_logits and is_for_whole_picture and model.depth >= _DEEP


def _adds_up_signal(step: PlannedStep) -> bool:
    """The convolutions of a forecaster, say, and their sums."""
    is_in_signal = step.height is not None and not step.after_picture and not _skips_inputs(step)
    is_linear = step.kind in (Kind.CONV, Kind.DENSE, Kind.SUM)
    return is_in_signal and is_linear and not step.model.output.is_classes and step.model.depth < _DEEP


def _classifies_signal(kind: Kind, step: PlannedStep) -> bool:
    output = step.model.output
    return step.kind is kind and step.reads_input and output.is_classes and not output.has_positions


def _reads_pixels(step: PlannedStep) -> bool:
    return step.reads_input and step.window is not None and step.window.reads_picture


def _blends_first_stride(step: PlannedStep) -> bool:
    """A shallow model's evidence is often a few pixels, which blending would smear."""
    return _strides_over_image(step) and step.model.depth >= _DEEP


def _tests_background(step: PlannedStep) -> bool:
    """Where units do not rest at 0, only the background can tell what is evidence, so the test is worth its cost."""
    model = step.model
    return _reads_pixels(step) and not model.output.has_positions and (model.depth < _DEEP or model.is_restless)


def _copies(step: PlannedStep) -> bool:
    return step.copies


def _embeds_patches(step: PlannedStep) -> bool:
    return step.embeds_patches and (step.in_vision_transformer or not _tests_background(step))


def _strides_over_image(step: PlannedStep) -> bool:
    window = step.window
    if window is None or len(window.size) != 2 or min(window.strides) == 1:
        return False
    return step.depth > 0 or (_reads_pixels(step) and not window.skips_inputs)


def _pools_with_overlap(step: PlannedStep) -> bool:
    overlaps = step.window is not None and step.window.overlaps
    return step.kind is Kind.MAX_POOL and overlaps and _strides_over_image(step)


def _is_in(quarter: int, step: PlannedStep) -> bool:
    return step.kind is Kind.CONV and int(4 * (step.height or 0)) == quarter


def _skips_inputs(step: PlannedStep) -> bool:
    """Not so before the first kernel: an input value that the model never reads must get nothing."""
    return step.window is not None and step.window.skips_inputs and step.depth > 0


def _is_in_transformer(half: int, step: PlannedStep) -> bool:
    return step.in_vision_transformer and ((step.height or 0) >= 0.5) == half


def _projects_attention(step: PlannedStep) -> bool:
    return _mixes_channels(step) and step.after_patches and step.since_attention == 0


def _normalises_tokens(step: PlannedStep) -> bool:
    return step.kind is Kind.NORM and step.in_vision_transformer and step.height is not None


def _adds_positions(step: PlannedStep) -> bool:
    return step.kind is Kind.SUM and step.branches == 1 and step.in_vision_transformer and step.since_attention is None


def _mixes_channels(step: PlannedStep) -> bool:
    return step.kind is Kind.DENSE and step.height is not None


def _joins_branches(step: PlannedStep) -> bool:
    return step.kind is Kind.SUM and step.branches > 1 and step.height is not None


def _joins_tokens(step: PlannedStep) -> bool:
    return _joins_branches(step) and step.after_patches and step.since_attention is not None


def _feeds_class_token(step: PlannedStep) -> bool:
    """Without one, relevance starts on the patches themselves, and the skip connections keep it there."""
    return step.kind is Kind.ATTENTION and step.after_class_token


def _attends_to_grid(step: PlannedStep) -> bool:
    """Beyond the grid too, or a product there would send relevance to a softmax that is held constant."""
    return step.kind is Kind.ATTENTION and step.after_convolution


def _both(one: Callable[[PlannedStep], bool], other: Callable[[PlannedStep], bool], step: PlannedStep) -> bool:
    return one(step) and other(step)


def _always(step: PlannedStep) -> bool:
    return True


def _is(kind: Kind, step: PlannedStep) -> bool:
    return step.kind is kind
