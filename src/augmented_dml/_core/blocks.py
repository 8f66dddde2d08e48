"""Experiments that were randomised within blocks.

An arm's chance is its share of the block, so chance moves no block's weight. Noise then comes from
within each arm of a block, and from how the blocks' effects differ. Where an arm has a single unit
the two cannot be told apart, and the block is one cluster (Pashley and Miratrix, 2021).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.variance import FULL_LEVERAGE, cluster_sums, covariance, held_share
from augmented_dml._core.within import FixedEffects


def blocked(data: Data, codes: Indices) -> Data:
    """The data with these blocks, each of which has every arm."""
    n, weights = len(codes), (data.arms * data.w).T
    blocks = FixedEffects((), codes, sparse.csr_array((n, 0)), data.w, 0.0, np.zeros(n, bool))
    sums = cluster_sums(weights, codes)
    data = replace(data, blocks=blocks, chances=(sums / sums.sum(axis=1, keepdims=True))[codes])
    is_lone = _held(data, data.w / data.in_own_arm(sums[codes].T), data.arm) > FULL_LEVERAGE
    rows = np.flatnonzero(np.bincount(codes, is_lone)[codes])
    if not len(rows):
        return data
    units = np.arange(n) if data.groups is None else data.groups
    links = sparse.coo_array((np.ones(len(rows)), (units[rows], n + codes[rows])), (2 * n, 2 * n))
    joined = connected_components(links, directed=False)[1][units]
    return replace(data, clusters=np.unique(joined, return_inverse=True)[1][:, None])


def within_blocks(data: Data, arm: int, described: Array, influence: Array) -> Array:
    """The influences of one arm's residuals, (n, k), given that its chances are the blocks' shares.

    Each block's sum passes from the arm's rows to all the rows ``described``. What stays is scaled
    so that the variance of the two parts together is unbiased.
    """
    if data.blocks is None:
        return influence
    codes = data.blocks.groups
    own, spread = (w / np.bincount(codes, w)[codes] for w in (data.w * data.arms[arm], described))
    held, passed = _held(data, own), np.bincount(codes, spread * _held(data, spread))[codes]
    scale = np.sqrt((1 - passed).clip(min=0) / (1 - held.clip(max=FULL_LEVERAGE)))
    scale *= held < FULL_LEVERAGE
    sums = cluster_sums(influence, codes)[codes]
    return (influence - own[:, None] * sums) * scale[:, None] + spread[:, None] * sums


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


def _held(data: Data, shares: Array, arms: Indices | int = 0) -> Array:
    """How much of some shares of a block, or of its arms, each row's unit holds."""
    assert data.blocks is not None
    if data.groups is not None:
        cells = (data.groups * len(shares) + data.blocks.groups) * len(data.arms) + arms
        data = replace(data, clusters=np.unique(cells, return_inverse=True)[1][:, None])
    return held_share(data, shares[:, None])[:, 0]
