"""Refusals for data that cannot identify an effect."""

from dataclasses import replace
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Data, Indices, take
from augmented_dml._core.linalg import CONSTANT_TOLERANCE, orthonormal_span
from augmented_dml.errors import InputError

# The smallest sample that DoubleML's own tests fit.
MIN_ROWS = 9
# The share of the treatment's variance below which what is left is a learner's rounding.
MIN_VARIATION = 1e-8
# Rows on which a linear dependence is looked for, before it is confirmed on all.
SCREENING_ROWS = 1000
# Those may be the smallest units, whose rounding is a larger share of their variance.
_WORTH_A_LOOK = 0.01
# Smaller groups could be apart along one of many controls by chance.
MIN_GROUP = 15
NAMES_SHOWN = 5
_SIDES = {"treatment": "treated from untreated rows", "instrument": "its two values"}


def determined_error(how: str, role: str = "treatment") -> InputError:
    """The error for a treatment, or an instrument, with no variation of its own."""
    return InputError(
        f"The controls determine the {role}: {how}, so no variation is left to identify "
        f"the effect. Remove the controls that encode the {role}, and any repeated {role}."
    )


def is_binary(values: Array) -> bool:
    """Whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())


def check_rows(n: int, needed: int = MIN_ROWS) -> None:
    """Refuse a sample that is too small."""
    if n < needed:
        raise InputError(f"Too few rows: got {n}, and this fit needs at least {needed}.")


def check_data(data: Data, *, is_linear: bool = False) -> None:
    """Refuse too few rows, and a treatment or instrument that the controls determine.

    Under linear models, only a linear function of the controls is determined.
    """
    if data.z is not None:
        if data.z.shape[1] < data.t.shape[1]:
            raise InputError(
                f"{data.t.shape[1]} treatments need as many instruments, not {data.z.shape[1]}. "
                "Make a treatment that needs no instrument its own, or a control."
            )
        _check_variation(replace(data, t=data.z), "instrument", is_linear)
    _check_variation(data, "treatment", is_linear)


def _check_variation(data: Data, role: str, is_linear: bool) -> None:
    if data.weights is not None and not data.weights.all():
        data = take(data, np.flatnonzero(data.weights))
    t, x = data.t, data.x
    check_rows(len(t) if data.counts is None else int(data.counts.sum()))
    for name, values in (("outcome", data.y), (role, t)):
        if not np.isfinite(values).all():
            raise InputError(f"The {name} has missing or infinite values. Remove those rows.")
    if not t.size or (np.ptp(t, axis=0) <= CONSTANT_TOLERANCE * np.abs(t).max(axis=0)).any():
        raise InputError(
            f"The {role} is constant, so it has no effect to estimate. "
            f"Check the {role} column and any filter applied to the rows."
        )
    if (
        t.shape[1] > 1
        and orthonormal_span(t, np.ones(len(t)), constant=True)[0].shape[1] <= t.shape[1]
    ):
        raise InputError(
            f"One {role} is a linear function of the others, so they determine it. Leave it out."
        )
    _check_within(data, role)
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "biuf":
        return
    if not is_linear:
        _check_separation(data, role)
    if terms := _linear_terms(data, t):
        raise determined_error(f"it is a linear function of {terms}", role)


def check_outcome(data: Data) -> None:
    """Refuse an outcome that is a linear function of the controls, on the rows that have all."""
    complete = ~np.isnan(data.x).any(axis=1)
    if complete.sum() < MIN_ROWS:
        return
    data = data if complete.all() else take(data, np.flatnonzero(complete))
    terms = _linear_terms(data, data.y[:, None])
    if terms and data.within(data.y).var() > MIN_VARIATION * data.y.var():
        raise InputError(
            f"The controls determine the outcome: it is a linear function of {terms}. Leave out "
            "whatever was computed from it."
        )


def _linear_terms(data: Data, target: Array) -> str:
    """The controls and fixed effects of which some column is a linear function, if any is."""
    levels = {} if data.layout is None else data.layout.levels
    width = data.x.shape[1] + sum(map(len, levels.values()))
    # With nearly as many controls as rows, anything is linear in them.
    if 2 * width + MIN_ROWS > len(target) or width > SCREENING_ROWS // 2:
        return ""
    some = _screening_rows(data)
    if _linear_names(take(data, some), target[some], _WORTH_A_LOOK) is None:
        return ""
    if (shown := _linear_names(data, target, MIN_VARIATION)) is None:
        return ""
    if len(shown) > NAMES_SHOWN:
        shown[NAMES_SHOWN:] = [f"{len(shown) - NAMES_SHOWN} more"]
    return ", ".join(shown + [f"the fixed effects of {name}" for name in data.fixed_effects])


def _screening_rows(data: Data) -> Indices:
    """What is linear on all rows is so on any. A row says nothing without others of its unit."""
    if data.absorbed is None:
        return np.random.default_rng(0).integers(len(data.y), size=SCREENING_ROWS)
    units = data.absorbed.groups
    last = np.searchsorted(np.bincount(units).cumsum(), 2 * SCREENING_ROWS)
    return np.flatnonzero(units <= last)


def _linear_names(data: Data, target: Array, tolerance: float) -> list[str] | None:
    """:func:`_linear_in` for the complete controls, by name and beside any fixed effects."""
    names = [*map(data.control_name, range(data.x.shape[1]))]
    x, names = (data.x, names) if data.layout is None else data.layout.encoded(data.x)
    complete = np.isfinite(x).all(axis=0)
    used = _linear_in(data.within(target), data.within(x[:, complete]), tolerance)
    return None if used is None else [repr(names[j]) for j in np.flatnonzero(complete)[used]]


def check_treatment_model(data: Data, m_hat: Array) -> None:
    """Refuse a treatment that its out-of-fold predictions reproduce, or such an instrument."""
    role = "treatment" if data.z is None else "instrument"
    for column, prediction in zip(data.source.T, m_hat.T, strict=True):
        left, whole = data.within(np.column_stack([column - prediction, column])).var(axis=0)
        if left <= MIN_VARIATION * whole:
            raise determined_error(f"the {role} model predicts it exactly", role)
        if is_binary(column) and not data.is_panel:
            treated, others = prediction[column == 1], prediction[column == 0]
            if min(len(treated), len(others)) >= MIN_ROWS and treated.min() > others.max():
                raise determined_error(f"the {role} model separates {_SIDES[role]}", role)


def _linear_in(t: Array, x: Array, tolerance: float) -> Any:
    """Which columns of x some column of t is a linear function of; None if it is of none."""
    span, to_span = orthonormal_span(x.astype(float), np.ones(len(t)), constant=True)
    centred = t - t.mean(axis=0)
    loadings = span.T @ centred
    exact = (centred - span @ loadings).var(axis=0) <= tolerance * centred.var(axis=0)
    if not exact.any():
        return None
    j = exact.argmax()
    return np.abs(to_span[1:] @ loadings[:, j]) * x.std(axis=0) >= 1e-4 * centred[:, j].std()


def _check_within(data: Data, role: str) -> None:
    """Refuse a treatment that the fixed effects determine, or would but for one cluster."""
    if data.absorbed is None:
        return
    names = ", ".join(data.fixed_effects)
    groups = np.arange(len(data.y)) if data.groups is None else data.groups
    for j, (t, left) in enumerate(zip(data.t.T, data.within(data.t).T, strict=True)):
        which = f"the {role}"
        if data.t.shape[1] > 1 and role == "treatment":
            which += f" {data.treatments[j]!r}" if data.treatments else f" in column {j}"
        if left.var() <= MIN_VARIATION * t.var():
            raise InputError(
                f"The fixed effects ({names}) determine {which}: it never changes within "
                "them, so no variation is left to identify its effect. Leave out the fixed effects "
                f"at the {role}'s own level, and cluster on that level instead."
            )
        shares = np.bincount(groups, left**2) / (left @ left)
        # A cluster that determines the effect holds most of the variation.
        if shares.max() > 0.25:
            others = np.flatnonzero(groups != shares.argmax())
            if data.absorbed[others].within(t[others]).var() <= MIN_VARIATION * left.var():
                raise InputError(
                    f"Beyond the fixed effects ({names}), {which} changes in a single "
                    "cluster, so its standard error cannot be estimated. For one treated unit, "
                    "use a synthetic control or a permutation test."
                )


def _check_separation(data: Data, role: str) -> None:
    """Refuse a binary treatment whose groups do not overlap along some control."""
    for t in () if data.is_panel else data.t.T:
        if is_binary(t) and MIN_GROUP <= t.sum() <= len(t) - MIN_GROUP:
            a, b = (data.x.T.compress(t == side, axis=1) for side in (1, 0))
            apart = (a.min(axis=1) > b.max(axis=1)) | (a.max(axis=1) < b.min(axis=1))
            if apart.any():
                name = data.control_name(int(apart.argmax()))
                raise determined_error(f"{name!r} alone separates {_SIDES[role]}", role)
