"""Which fixed effects to absorb: those named, and those hidden among the controls.

Folds keep clusters whole, so no learner can learn a control that varies inside only one cluster:
whenever that cluster is tested, the control was constant in training. Such a control, a unit's
dummy or its own trend, would silently do nothing. It goes into the within transformation.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices, cluster_codes
from augmented_dml._core.weights import in_words, negative_weights
from augmented_dml._core.within import FixedEffects
from augmented_dml.errors import InputError

Factors = Mapping[Any, Indices]
_NAMES_SHOWN = 3
_FEW_VALUES = 10
_NEGLIGIBLE_WEIGHT = 1e-3


class _Slope(NamedTuple):
    """A numeric control that leaves its ``base`` value only on some rows of one cluster."""

    column: int
    base: float
    rows: Indices
    values: Array


def absorb(
    data: Data,
    factors: Factors | None = None,
    cluster_labels: Any = None,
    *,
    may_cluster: bool = True,
) -> Data:
    """The data with their fixed effects, and with the controls that became such made constant.

    Parameters
    ----------
    factors
        The codes of each named fixed effect. If there are no clusters and it ``may_cluster``,
        the largest gives them.
    cluster_labels : (n,) or (n, 2), optional
        A numeric control that repeats them is taken as the clusters' category.
    """
    named = dict(factors or {})
    if named and data.clusters is None and may_cluster:
        data = replace(data, clusters=cluster_codes(named[largest(named)]))
    if data.clusters is None and not named:
        return data
    ways = [np.arange(len(data.y))] if data.clusters is None else [*data.clusters.T]
    layout = data.layout or Layout(tuple(map(data.control_name, range(data.x.shape[1]))))
    found: dict[Any, Indices] = {}
    changed: dict[int, Control] = {}
    for j, control in _categories(data.x, layout, named, cluster_labels):
        codes = np.nan_to_num(control.values, nan=len(control.levels or ())).astype(int)
        local = absorbed_levels(codes, ways) | (control.name in named)
        if local[codes].any():
            changed[j] = _without_levels(control, local)
            if control.name not in named:
                found[control.name] = pd.factorize(np.where(local[codes], codes, -1))[0]
    slopes = {s.column: s for way in ways for s in _slopes(data.x, way)}
    slopes = {j: s for j, s in slopes.items() if j not in changed and j not in layout.levels}
    if not (named or found or slopes):
        return data

    hidden = [*map(str, found)] + [str(layout.names[j]) for j in slopes]
    effects = _fixed_effects(named | found, [*slopes.values()], data, ways)
    names = [*map(str, named), *map(str, found)]
    if slopes:
        names.append(_some(hidden[len(found) :], long=False))
    notes = []
    if hidden:
        notes.append(
            f"Absorbed as fixed effects, since no learner can learn what varies inside only one "
            f"cluster: {_some(hidden, long=True)}."
        )
    if count := np.count_nonzero(effects.singletons & (data.w > 0)):
        notes.append(f"Singletons, rows alone in a fixed effect, were dropped: {count:,}.")
    data = _blanked(data, changed, [*slopes.values()])
    if pair := _pair_behind_treatment(data, effects):
        both = " and ".join(str(layout.names[j]) for j in pair)
        notes.append(
            f"The fixed effects absorb {both}, which determine the treatment. They were left out."
        )
        data = _blanked(
            data,
            {j: Control(layout.names[j], 0 * data.t[:, 0], layout.levels.get(j)) for j in pair},
            [],
        )
    negative = negative_weights(replace(data, absorbed=effects))
    if negative > _NEGLIGIBLE_WEIGHT:
        notes.append(in_words(negative))
    effects = replace(effects, names=names, notes=notes, negative_weights=negative)
    return replace(data, absorbed=effects)


def largest(factors: Factors) -> Any:
    """The name of the factor with the most levels, whatever their order."""
    return max(factors, key=lambda name: (factors[name].max(), factors[name].tobytes()))


def _pair_behind_treatment(data: Data, effects: FixedEffects) -> tuple[int, ...]:
    """Two absorbed controls that together determine the treatment, as a group and a period do.

    A flexible learner would rebuild it from them, which would leave nothing to compare.
    """
    if sparse.issparse(data.x) or len(np.unique(data.source)) > _FEW_VALUES:
        return ()
    # A cell that holds a single row determines anything.
    columns = {j: pd.factorize(v, use_na_sentinel=False)[0] for j, v in enumerate(data.x.T)}
    absorbed = [
        j
        for j, codes in columns.items()
        if 0 < codes.max() < len(codes) ** 0.5 and not effects.within(codes * 1.0).any()
    ]
    for j, k in combinations(absorbed, 2):
        cells = pd.DataFrame(data.source).groupby([columns[j], columns[k]])
        if (cells.nunique().max() == 1).any():
            return j, k
    return ()


def lost_effects(data: Data) -> str:
    """The warning for a host's own score, which absorbs nothing."""
    return (
        f"Under the host's own score these fixed effects are lost: {', '.join(data.fixed_effects)}."
        " Folds keep clusters whole, so no learner can learn them. Use the default score, 'ADML'."
    )


def factor_codes(name: Any, labels: Any, n: int) -> Indices:
    """A fixed effect's labels, numbered from 0."""
    values = np.asarray(labels)
    if values.shape != (n,):
        raise InputError(f"The fixed effect {name!r} needs one label for each of {n} rows.")
    codes = pd.factorize(values, sort=True)[0]
    if codes.min() < 0:
        raise InputError(f"The fixed effect {name!r} has missing labels. Remove those rows.")
    return codes


def local_levels(codes: Indices, ways: Sequence[Indices]) -> NDArray[np.bool_]:
    """Whether each level lies inside one cluster, in any of the ways."""
    local = np.zeros(codes.max() + 1, bool)
    for way in ways:
        home = np.zeros(len(local), way.dtype)
        home[codes] = way
        local |= np.bincount(codes, home[codes] != way) == 0
    return local


def absorbed_levels(codes: Indices, ways: Sequence[Indices]) -> NDArray[np.bool_]:
    """The local levels; or all, if those hold most rows. The rest are then units that move."""
    local = local_levels(codes, ways)
    return local | (local[codes].mean() > 0.5)


def singleton_rows(factors: Sequence[Indices], counted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that are alone in a level, or become so once the others are gone."""
    kept = counted.copy()
    while True:
        before = kept.sum()
        for codes in factors:
            kept &= np.bincount(codes, kept)[codes] > 1
        if kept.sum() == before:
            return counted & ~kept


def _categories(
    x: Any, layout: Layout, named: Factors, cluster_labels: Any
) -> Iterator[tuple[int, Control]]:
    """The categorical controls, and the numeric ones that are really a factor's labels."""
    if sparse.issparse(x):
        return
    labels = np.empty((len(x), 0)) if cluster_labels is None else np.asarray(cluster_labels)
    ways = labels.reshape(len(x), -1).T
    for j, control in enumerate(layout.controls(x)):
        values = control.values
        if control.levels is not None:
            yield j, control
        elif control.name in named or any(w[0] == values[0] and (w == values).all() for w in ways):
            codes, levels = pd.factorize(values)
            yield j, Control(control.name, codes.astype(float), tuple(levels))


def _without_levels(control: Control, local: NDArray[np.bool_]) -> Control:
    """The control with its local levels merged into another, whose effect they no longer need."""
    levels = control.levels or ()
    shared = np.flatnonzero(~local[: len(levels)])
    position = np.zeros(len(levels) + 1)
    position[shared] = np.arange(len(shared))
    # Missing values count as a last level.
    position[-1] = 0 if local[len(levels) :].any() else np.nan
    values = position[np.nan_to_num(control.values, nan=-1).astype(int)]
    return Control(control.name, values, tuple(levels[k] for k in shared) or levels[:1])


def _slopes(x: Any, way: Indices) -> Iterator[_Slope]:
    """The numeric controls that vary inside only one cluster."""
    if sparse.issparse(x):
        columns = sparse.csc_array(x, copy=True)
        columns.eliminate_zeros()
        spans = map(slice, columns.indptr[:-1], columns.indptr[1:])
        found = (_Slope(j, 0, columns.indices[s], columns.data[s]) for j, s in enumerate(spans))
    elif way.max() >= 2:
        # Most clusters are at the base value, so a few of them show it.
        some = x[[np.argmax(way == code) for code in range(5 if way.max() >= 4 else 3)]]
        base = np.median(some.astype(float), axis=0)
        found = (
            _Slope(int(j), base[j], rows, x[rows, j] - base[j])
            for j in np.flatnonzero((some == base).mean(axis=0) > 0.5)
            for rows in [np.flatnonzero(x[:, j] != base[j])]
        )
    else:
        return
    pairs: dict[int, list[_Slope]] = {}
    taken, spanning = np.zeros(len(way), bool), []
    for slope in (s for s in found if len(s.rows) and np.isfinite(s.values).all()):
        low, high = (own := way[slope.rows]).min(), own.max()
        if low == high:
            taken[slope.rows] = True
            yield slope
            continue
        spanning.append(slope)
        if ((own == low) | (own == high)).all():
            for cluster in (low, high):
                pairs.setdefault(cluster, []).append(slope)
    # Where such dummies mark most rows, one that marks only other rows is a unit that moves.
    if taken.mean() > 0.5:
        yield from (slope for slope in spanning if not taken[slope.rows].any())
    # In sum-to-zero coding, every unit's dummy also varies in one and the same reference unit.
    shared = max(pairs.values(), key=len, default=[])
    yield from shared if len(shared) >= max(way.max() / 2, 3) else ()


def _fixed_effects(
    factors: Factors, slopes: list[_Slope], data: Data, ways: list[Indices]
) -> FixedEffects:
    n = len(data.y)
    ranked = sorted(factors.values(), key=np.max, reverse=True) or [np.zeros(n, int)]
    blocks = [sparse.csr_array((np.ones(n), codes, np.arange(n + 1))) for codes in ranked[1:]]
    columns = np.repeat(np.arange(len(slopes)), [len(slope.rows) for slope in slopes])
    rows = np.concatenate([columns[:0], *(slope.rows for slope in slopes)])
    values = np.concatenate([np.empty(0), *(slope.values for slope in slopes)])
    blocks.append(sparse.csr_array((values, (rows, columns)), shape=(n, len(slopes))))
    singletons = singleton_rows(ranked, data.w > 0)
    used = (data.w > 0) & ~singletons
    nested, crossing = [0], 0
    for codes in ranked:
        present, local = np.bincount(codes, used) > 0, local_levels(codes, ways)
        nested.append(int((present & local).sum()))
        crossing += max(int((present & ~local).sum()) - 1, 0)
    leverage = min(crossing / max(float(data.repeats @ used) - max(nested), 1), 0.99)
    others = sparse.hstack(blocks, format="csr")
    return FixedEffects((), ranked[0], others, data.w, leverage, singletons)


def _blanked(data: Data, changed: dict[int, Control], slopes: list[_Slope]) -> Data:
    """Absorbed controls keep their place, for learners that pick columns, but no longer vary."""
    if not (changed or slopes):
        return data
    if sparse.issparse(data.x):
        kept = ~np.isin(np.arange(data.x.shape[1]), [slope.column for slope in slopes])
        return replace(data, x=data.x.multiply(kept).tocsr())
    x, layout = data.x.astype(float), data.layout
    for slope in slopes:
        x[:, slope.column] = slope.base
    for j, control in changed.items():
        x[:, j] = control.values
        if layout is not None and j in layout.levels:
            layout = replace(layout, levels={**layout.levels, j: control.levels or ()})
    return replace(data, x=x, layout=layout)


def _some(names: list[str], *, long: bool) -> str:
    if len(names) <= (_NAMES_SHOWN if long else 1):
        return ", ".join(names)
    if not long:
        return f"{len(names):,} controls"
    return f"{', '.join(names[:_NAMES_SHOWN])} and {len(names) - _NAMES_SHOWN:,} more"
