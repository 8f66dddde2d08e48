"""Experiments that were randomised within blocks.

An arm's chance is its share of the block's units. Noise comes from within each arm of a block, and
from how the blocks' effects differ. Where an arm has a single unit the two cannot be told apart,
and the block is one cluster (Pashley and Miratrix, 2021).
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.variance import FULL_LEVERAGE, cluster_sums, covariance, held_share
from augmented_dml._core.within import FixedEffects


def blocked(data: Data, codes: Indices) -> Data:
    """The data with these blocks, each of which has every arm.

    The units are the clusters' parts in each block if those keep to one arm, and else the rows.
    """
    n, count = len(codes), len(data.arms)
    blocks = FixedEffects((), codes, sparse.csr_array((n, 0)), data.w, 0.0, np.zeros(n, bool))
    groups = np.arange(n) if data.groups is None else data.groups
    parts, cells = _crossed(groups, codes), codes * count + data.arm
    units = None if data.groups is None or _crossed(parts, data.arm).max() > parts.max() else parts
    data = replace(data, blocks=blocks, units=units)
    sizes = cluster_sums((data.arms * _as_units(data)).T, codes)
    data = replace(data, chances=(sizes / sizes.sum(axis=1, keepdims=True))[codes])
    is_lone = (
        _held(data, (data.w / np.bincount(cells, data.w)[cells])[:, None], cells) > FULL_LEVERAGE
    )
    rows = np.flatnonzero(np.bincount(codes, is_lone[:, 0])[codes])
    if not len(rows):
        return data
    links = sparse.coo_array((np.ones(len(rows)), (groups[rows], n + codes[rows])), (2 * n, 2 * n))
    joined = connected_components(links, directed=False)[1][groups]
    return replace(data, clusters=np.unique(joined, return_inverse=True)[1][:, None])


def _crossed(first: Indices, second: Indices) -> Indices:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _totals(codes: Indices, values: Array) -> Array:
    """For each row, the sum over those with its code."""
    return cluster_sums(values, codes)[codes]


def _as_units(data: Data) -> Array:
    """How many units each row is, or what part of one."""
    return data.repeats if data.units is None else 1 / np.bincount(data.units)[data.units]


def calibration(data: Data, arm: int) -> Array:
    """What to add to an arm's inverse-chance weights in each segment, (n, k).

    Where weights or clusters' sizes differ, chance gives an arm too much of a block or too little,
    and the block's level would then move its mean. Scaling that away biases small blocks. So each
    unit's residual is taken from the mean of the arm's other units in the block, which does not
    (Mickey, 1959). A lone unit has no others, and keeps its weight.
    """
    assert data.blocks is not None
    assert data.chances is not None
    of_block = partial(_totals, data.blocks.groups)
    inside, mass = data.arms[arm][:, None], data.interact(data.w[:, None])

    def of_unit(values: Array) -> Array:
        if data.units is None:
            return values / data.repeats[:, None]
        return _totals(data.units, values)

    w, units = data.w[:, None] * inside, _as_units(data)[:, None] * inside
    due = of_block(mass * (1 - inside)) / of_block(units) + of_unit(mass) * (
        1 - 1 / data.chances[:, [arm]]
    )
    others = of_block(w) - of_unit(w)
    has_others = (others > (1 - FULL_LEVERAGE) * of_block(w)) & (inside > 0)
    asked = np.divide(due, others, out=np.zeros_like(due), where=has_others)
    return w * (of_block(asked * units) - asked)


def block_levels(data: Data, residual: Array) -> Array | float:
    """For each arm and row, the mean residual of its other units in the block, if it has two."""
    if data.blocks is None:
        return 0.0
    codes, weights = data.blocks.groups, (data.arms * data.w).T
    counts = _totals(codes, (data.arms * _as_units(data)).T)
    above, below = (
        _totals(codes, v) - (v if data.units is None else _totals(data.units, v))
        for v in (weights * residual[:, None], weights)
    )
    return np.divide(above, below, out=np.zeros_like(above), where=counts > 1.5).T


def within_blocks(data: Data, observed: Array, described: Array, influence: Array) -> Array:
    """The influences of one arm's residuals, given that each block has its due. All are (n, k).

    Each block's sum passes from the arm's rows to all the rows ``described``. What stays is scaled
    so that the variance of the two parts together is unbiased.
    """
    if data.blocks is None:
        return influence
    of_block = partial(_totals, codes := data.blocks.groups)
    due = of_block(described)
    own, spread = (
        np.divide(w, of_block(w), out=0 * w, where=(due > 0) & (of_block(w) != 0))
        for w in (observed, described)
    )
    held, passed = _held(data, own, codes), of_block(spread * _held(data, spread, codes))
    left, sums = 1 - 2 * held + of_block(own * held), of_block(influence)
    scale = np.sqrt((1 - passed).clip(min=0) / left.clip(min=1e-9)) * (left > 1e-9)
    return (influence - own * sums) * scale + spread * sums


def _held(data: Data, shares: Array, cells: Indices) -> Array:
    """How much of some shares of the cells each row's cluster holds, or one of its observations."""
    if data.groups is not None:
        data = replace(data, clusters=_crossed(data.groups, cells)[:, None])
    return held_share(data, shares)


def allocation_test(data: Data, stated: Array) -> tuple[float, int, float]:
    """The score test that the arms' sizes follow the chances stated, (n, arms).

    Its statistic is Pearson's where the chances are constant and there are no clusters.
    """
    e, counts = stated[:, 1:], data.repeats
    gaps = (data.t - e) * counts[:, None]
    cov: Array = np.diag(counts @ e) - (e.T * counts) @ e
    if data.clusters is not None:
        cov = covariance(gaps, data.clusters)
    statistic = float(gaps.sum(axis=0) @ np.linalg.pinv(cov, hermitian=True) @ gaps.sum(axis=0))
    return statistic, e.shape[1], float(chi2.sf(statistic, e.shape[1]))
