"""A preset is a ready-made choice of rules. Each is a function that returns plain data for `rules=`.

The numbers of a named preset never change. `auto` may get better.
"""

# The imports have private names, so that this module offers nothing but the presets.
from lrp import rules as _rules
from lrp._base import kinds as _kinds
from lrp._engine.plan import auto as _auto
from lrp._engine.plan.plan import PlannedStep as _PlannedStep
from lrp._engine.plan.selectors import Because as _Because
from lrp._engine.plan.selectors import Selector as _Selector
from lrp.rules._views import Bound as _Bound

__all__ = [
    "attnlrp",
    "auto",
    "cp_lrp",
    "deep_taylor",
    "epsilon_alpha2_beta1",
    "epsilon_alpha2_beta1_flat",
    "epsilon_gamma_box",
    "epsilon_plus",
    "epsilon_plus_flat",
]

_Preset = dict[_Selector, _rules.Rule]


def _is_first_dense(step: _PlannedStep) -> bool:
    return step.first and step.kind is _kinds.DENSE


_FIRST_DENSE = _Because(_is_first_dense, "the box is for a first convolution")


def auto() -> _Preset:
    """Choose the rules from the model's structure alone. The plan says why each step got its rule."""
    return dict(_auto.table())


def deep_taylor(low: _Bound = None, high: _Bound = None) -> _Preset:
    """Use z^B on the first step, then z⁺. It is for ReLU networks; Montavon et al. (2017)."""
    return {_kinds.FIRST: _rules.ZB(low, high), _kinds.CONV: _rules.ZPlus(), _kinds.DENSE: _rules.ZPlus()}


def epsilon_plus() -> _Preset:
    """Use z⁺ with the bias on convolutions and ε on dense layers, as Zennit's EpsilonPlus."""
    return {_kinds.CONV: _rules.ZPlus(bias=True), _kinds.DENSE: _rules.Epsilon()}


def epsilon_plus_flat() -> _Preset:
    """Use `epsilon_plus` with the flat rule on the first step."""
    return {_kinds.FIRST: _rules.Flat(), **epsilon_plus()}


def epsilon_alpha2_beta1() -> _Preset:
    """Use α = 2, β = 1 on convolutions and ε on dense layers, as Zennit's EpsilonAlpha2Beta1."""
    return {_kinds.CONV: _rules.AlphaBeta(2, 1), _kinds.DENSE: _rules.Epsilon()}


def epsilon_alpha2_beta1_flat() -> _Preset:
    """Use `epsilon_alpha2_beta1` with the flat rule on the first step."""
    return {_kinds.FIRST: _rules.Flat(), **epsilon_alpha2_beta1()}


def epsilon_gamma_box(low: _Bound = None, high: _Bound = None) -> _Preset:
    """Use z^B on a first convolution, γ = 0.25 on the others and ε on dense layers, as Zennit's EpsilonGammaBox."""
    return {
        _kinds.FIRST: _rules.ZB(low, high),
        _FIRST_DENSE: _rules.Epsilon(),
        _kinds.CONV: _rules.Gamma(0.25),
        _kinds.DENSE: _rules.Epsilon(),
    }


def attnlrp() -> _Preset:
    """Use the z-rule, and send relevance through a transformer's queries and keys too. Achtibat et al. (2024)."""
    return {_kinds.CONV: _rules.Z(), _kinds.DENSE: _rules.Z(), _kinds.ATTENTION: _rules.AttnLRP()}


def cp_lrp() -> _Preset:
    """Use the z-rule, and hold a transformer's attention weights constant.

    It conserves relevance. Ali et al. (2022).
    """
    return {_kinds.CONV: _rules.Z(), _kinds.DENSE: _rules.Z(), _kinds.ATTENTION: _rules.ValueOnly()}
