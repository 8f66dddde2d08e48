"""Leverage corrections and robust covariances."""

from collections.abc import Iterator

import numpy as np

from augmented_dml._core.data import Array, Data, Indices, Predictions, Span

# A leverage this close to 1 is 1: the rows are fitted exactly and their residual is rounding.
FULL_LEVERAGE = 1 - 1e-10
# Under this, the series (I − H)⁻¹ = I + H + H² + … has so many digits within as many terms.
SLIGHT_LEVERAGE, _DIGITS = 0.1, 12
_BATCH = 8000


def held_out_residual(
    span: Span, clusters: Indices | None, counts: Array | None, residual: Array
) -> tuple[Array, Array]:
    """Each residual, (n, c), as it would be had its cluster been left out: (I − H_gg)⁻¹ e_g.

    This is the cluster jackknife, CR3, and HC3 without clusters (MacKinnon, Nielsen and Webb,
    2023). With two ways, both corrections are added and that of their intersection is subtracted.

    ``span`` gives any rows of a Q with H = QQ′. The second result has a row for each direction
    among Q's columns that a single row or cluster determines.
    """
    if clusters is not None and clusters.shape[1] == 2:
        (first, a), (second, b), (both, _) = (
            held_out_residual(span, way[:, None], None, residual) for way in _ways(clusters)
        )
        return first + second - both, np.vstack([a, b])
    held_out, determined = residual.copy(), []
    if clusters is None:
        for start in range(0, len(residual), _BATCH):
            block = span(some := slice(start, start + _BATCH))
            leverage = np.einsum("ij,ij->i", block, block)
            leverage /= 1 if counts is None else counts[some].clip(min=1)
            exact = leverage > FULL_LEVERAGE
            held_out[some] /= np.where(exact, 1, 1 - leverage)[:, None]
            determined.append(block[exact])
        return held_out, np.vstack(determined)
    for rows in batches(clusters[:, 0]):
        block = span(rows.ravel()).reshape(*rows.shape, -1)
        # Where leverage is slight, as it is among many clusters, a short series is as exact.
        sizes = np.einsum("gsr,gsr->g", block, block)
        slight = sizes < SLIGHT_LEVERAGE
        total = own = residual[rows[slight]]
        part = block[slight]
        for _ in range(int(-_DIGITS / np.log10(sizes[slight].max(initial=1e-300)))):
            total = own + part @ (part.transpose(0, 2, 1) @ total)
        held_out[rows[slight]] = total
        rows = rows[~slight]
        # A thin QR keeps memory linear in a cluster's size. LAPACK's SVD can fail to converge here.
        outer, inner = np.linalg.qr(block[~slight])
        leverage, turn = np.linalg.eigh(inner @ inner.transpose(0, 2, 1))
        left, exact = outer @ turn, leverage > FULL_LEVERAGE
        gain = 1 / np.where(exact, 1, 1 - leverage) - 1
        held_out[rows] += left @ (gain[:, :, None] * (left.transpose(0, 2, 1) @ residual[rows]))
        determined.append((turn.transpose(0, 2, 1) @ inner)[exact])
    return held_out, np.vstack(determined)


def held_out(
    data: Data, predictions: Predictions, span: Array, residual: Array
) -> tuple[Array, Array]:
    """:func:`held_out_residual` for a final stage's ``span``, and then for any smoother before."""
    residual, exact = held_out_residual(span.__getitem__, data.clusters, data.counts, residual)
    if predictions.hat is not None:
        residual = held_out_residual(predictions.hat, data.clusters, data.counts, residual)[0]
    return residual, exact


def batches(codes: Indices) -> Iterator[Indices]:
    """The rows of some clusters of one size at a time, (clusters, size)."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        yield from np.array_split(rows, min(rows.size // _BATCH + 1, len(rows)))


def covariance(influence: Array, clusters: Indices | None = None) -> Array:
    """The covariance of Σᵢ influenceᵢ, for an influence of shape (n, k).

    One way gives Σ_g s_g s_g′, where s_g sums a cluster's rows. Two ways give
    V₁₂ + (V₁ − V₁₂)₊ + (V₂ − V₁₂)₊. That is the usual V₁ + V₂ − V₁₂, except that it is never
    smaller than either one-way covariance, and so never negative.
    """
    first, *others = covariances(influence, clusters)
    if not others:
        return first
    second, both = others
    return both + _excess(first, both) + _excess(second, both)


def covariances(influence: Array, clusters: Indices | None) -> list[Array]:
    """That of one way, or V₁, V₂ and V₁₂.

    Clusters of one dimension say, for rows that are sums already, which of those each belongs to.
    """
    if clusters is None:
        sums = [influence]
    elif clusters.ndim == 1:
        sums = [influence[clusters == j] for j in range(3)]
    else:
        ways = clusters.T if clusters.shape[1] == 1 else _ways(clusters)
        sums = [cluster_sums(influence, way) for way in ways]
    return [own.T @ own for own in sums]


def cluster_sums(influence: Array, codes: Indices) -> Array:
    """Each column's sum within each cluster."""
    return np.array([np.bincount(codes, column) for column in influence.T], dtype=float).T


def held_share(data: Data, shares: Array) -> Array:
    """How much of each column's shares the row's cluster holds, or one of its observations."""
    if data.groups is not None:
        return cluster_sums(shares, data.groups)[data.groups]
    return shares if data.counts is None else shares / data.counts[:, None]


def standard_error(influence: Array, clusters: Indices | None = None) -> float:
    """The standard error of Σᵢ influenceᵢ, for an influence of shape (n,)."""
    return float(np.sqrt(covariance(influence[:, None], clusters)[0, 0]))


def _ways(clusters: Indices) -> tuple[Indices, Indices, Indices]:
    """The codes of the first way, the second way and their intersection."""
    first, second = clusters.T
    return first, second, np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _excess(matrix: Array, base: Array) -> Array:
    """The positive part of matrix − base, in units where base has a unit diagonal."""
    scale = np.sqrt(np.diag(base))
    units = np.outer(scale, scale)
    values, vectors = np.linalg.eigh((matrix - base) / np.where(units > 0, units, 1))
    return (vectors * values.clip(min=0)) @ vectors.T * units


def one_by_one(data: Data, influence: Array) -> Array:
    """The influences, scaled so that a row's observations count as independent ones."""
    if data.counts is None or data.clusters is not None:
        return influence
    return influence / np.sqrt(data.counts.clip(min=1))[:, None]


def by_observation(
    data: Data, influence: Array, pull: Array, scatter: Array | None
) -> tuple[Array, Array]:
    """The same, and the further covariance from their ``scatter`` around the row's outcome."""
    further: Array = np.zeros((influence.shape[1],) * 2)
    if scatter is not None and data.counts is not None and data.clusters is None:
        further = covariance(one_by_one(data, pull * scatter[:, None]))
    return one_by_one(data, influence), further


def clearly_beats(data: Data, errors: Array, others: Array) -> bool:
    """Whether held-out errors are smaller than others by over 1.5 paired standard errors."""
    gain = data.w * (others**2 - errors**2)
    return bool(gain.sum() > 1.5 * standard_error(gain - gain.mean(), data.clusters))
