"""The estimators in plain NumPy, written to be read beside the paper.

Equation numbers are those of Valentin, Detommaso, Li, Opper and Brückner, "On Double
Robustness in Double Machine Learning". Nothing here is shared with the adapters, which the
conformance suite holds to it, and nothing is tuned for speed.

The model is Y = θT + g(X) + U with T = m(X) + V, so that ℓ(X) = E[Y|X] = θ·m(X) + g(X).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from augmented_dml.errors import InputError

__all__ = [
    "BiasTerms",
    "CrossFit",
    "Estimate",
    "OnFeatures",
    "adml",
    "aipw",
    "alignment",
    "bias_terms",
    "cross_fit",
    "cross_fit_within",
    "dml",
    "fwl",
    "g_mode",
    "robinson",
    "within",
    "z_estimator",
]

Array = NDArray[np.floating[Any]]
# fit(x, target), or fit(x, target, weights) if there are weights, returns a function of new x.
Fit = Callable[..., Callable[[Array], Array]]
Folds = Sequence[tuple[Any, Any]]


@dataclass(frozen=True)
class Estimate:
    """An effect and its standard error."""

    theta: float
    se: float


@dataclass(frozen=True)
class BiasTerms:
    """The two terms of equation 6, whose sum is the bias of partialling out."""

    treatment: float
    interaction: float


@dataclass(frozen=True)
class CrossFit:
    """A cross-fitted estimate. ``theta`` and ``se`` are arrays if there are several effects."""

    theta: Any
    se: Any
    m_hat: Array
    g_hat: Array


@dataclass(frozen=True)
class OnFeatures:
    """A learner that is least squares, penalised or not, on ``features`` of x.

    ``features(x)`` returns the function that makes them, and ``fit`` is the regression.
    """

    features: Callable[[Array], Callable[[Array], Array]]
    fit: Fit

    def __call__(self, x: Array, target: Array, *weights: Array) -> Callable[[Array], Array]:
        make = self.features(x)
        predict = self.fit(make(x), target, *weights)
        return lambda new: predict(make(new))


def robinson(y: ArrayLike, t: ArrayLike, l_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """Partialling out, equation 3: Σ(y − ℓ̂)(t − m̂) / Σ(t − m̂)², with HC0 errors.

    It is consistent only if m̂ is.
    """
    y, t, l_hat, m_hat = _vectors(y=y, t=t, l_hat=l_hat, m_hat=m_hat)
    return _ratio(y - l_hat, t - m_hat, t - m_hat, t)


def z_estimator(y: ArrayLike, t: ArrayLike, g_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """The Z-estimator, equation 3: Σ(y − ĝ)(t − m̂) / Σ(t − m̂)t, with HC0 errors."""
    y, t, g_hat, m_hat = _vectors(y=y, t=t, g_hat=g_hat, m_hat=m_hat)
    return _ratio(y - g_hat, t, t - m_hat, t)


def alignment(t: ArrayLike, m_hat: ArrayLike) -> float:
    """τ = Σm̂t / Σm̂² of equation 8, and 0 if m̂ is zero."""
    t, m_hat = _vectors(t=t, m_hat=m_hat)
    return float(m_hat @ t / (m_hat @ m_hat)) if m_hat.any() else 0.0


def adml(y: ArrayLike, t: ArrayLike, g_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """Equation 8: Σ(y − ĝ)(t − τm̂) / Σ(t − τm̂)t.

    That is least squares of y − ĝ on t and m̂, and the error is that regression's HC3. It takes
    ĝ as given; :func:`g_mode` also accounts for how ĝ moves with θ.

    Examples
    --------
    >>> t, m_hat = np.array([1.0, 2, 4, 7]), np.array([2.0, 2, 3, 5])
    >>> round(adml(y=3 * t + m_hat, t=t, g_hat=np.zeros(4), m_hat=m_hat).theta, 6)
    3.0
    """
    y, t, g_hat, m_hat = _vectors(y=y, t=t, g_hat=g_hat, m_hat=m_hat)
    instrument = t - alignment(t, m_hat) * m_hat
    _require_variation(instrument, t)
    theta = (y - g_hat) @ instrument / (instrument @ t)
    cov = _regress(y - g_hat, t[:, None], t[:, None], m_hat[:, None], np.ones(len(y))).cov
    return Estimate(float(theta), float(np.sqrt(cov[0, 0])))


def aipw(
    y: ArrayLike, t: ArrayLike, h0_hat: ArrayLike, h1_hat: ArrayLike, m_hat: ArrayLike
) -> Estimate:
    """Equation 16, for a binary t, where h0_hat and h1_hat predict y at t = 0 and t = 1."""
    y, t, h0, h1, m_hat = _vectors(y=y, t=t, h0_hat=h0_hat, h1_hat=h1_hat, m_hat=m_hat)
    if not np.isin(t, (0, 1)).all():
        raise InputError("aipw needs a treatment of zeros and ones. Use adml for any other.")
    if m_hat.min() <= 0 or m_hat.max() >= 1:
        raise InputError("aipw divides by m_hat and 1 − m_hat. Keep m_hat strictly inside (0, 1).")
    scores = h1 - h0 + t * (y - h1) / m_hat - (1 - t) * (y - h0) / (1 - m_hat)
    return Estimate(float(scores.mean()), float(scores.std() / np.sqrt(len(y))))


def fwl(y: ArrayLike, t: ArrayLike, x: ArrayLike, *, robust: bool = False) -> Estimate:
    """Frisch-Waugh-Lovell: regress y's residual on t's, each taken on a constant and x.

    The estimate and its error are those of t in the full regression: the classical error, or
    HC0 if ``robust``.
    """
    y, t = _vectors(y=y, t=t)
    controls = np.column_stack([np.ones(len(y)), np.asarray(x, dtype=float)])
    if not np.isfinite(controls).all():
        raise InputError("x is not finite. Remove or fill in the missing values.")
    span = _orthonormal(controls)
    freedom = len(y) - span.shape[1] - 1
    if freedom < 1:
        raise InputError(f"Too few rows: got {len(y)} for {span.shape[1] + 1} coefficients.")
    y_left, t_left = y - span @ (span.T @ y), t - span @ (span.T @ t)
    estimate = _ratio(y_left, t_left, t_left, t)
    if robust:
        return estimate
    residual = y_left - estimate.theta * t_left
    return Estimate(
        estimate.theta, float(np.sqrt(residual @ residual / freedom / (t_left @ t_left)))
    )


def bias_terms(
    theta: float,
    m: ArrayLike,
    g: ArrayLike,
    m_hat: ArrayLike,
    l_hat: ArrayLike,
    treatment_variance: float,
) -> BiasTerms:
    """Equation 6, from the true θ, m, g and variance of V, and the predictions.

    The terms are θ·E[m̂(m − m̂)] and E[(g − ℓ̂)(m − m̂)], each over E[(m − m̂)²] + σ²_T.
    """
    m, g, m_hat, l_hat = _vectors(m=m, g=g, m_hat=m_hat, l_hat=l_hat)
    error = m - m_hat
    scale = np.mean(error**2) + treatment_variance
    return BiasTerms(
        float(theta * np.mean(m_hat * error) / scale), float(np.mean((g - l_hat) * error) / scale)
    )


def cross_fit(
    fit: Fit, x: Array, target: Array, folds: Folds, weights: Array | None = None
) -> Array:
    """Predict each column of ``target`` on each test fold, from that fold's training rows."""
    columns = target.reshape(len(target), -1)
    predictions = np.full(columns.shape, np.nan)
    for train, test in folds:
        extra = () if weights is None else (weights[train],)
        for j in range(columns.shape[1]):
            predictions[test, j] = fit(x[train], columns[train, j], *extra)(x[test])
    if not np.isfinite(predictions).all():
        raise InputError("Some predictions are not finite, or some rows are in no test fold.")
    return predictions.reshape(target.shape)


def within(values: Array, dummies: Array, weights: Array) -> Array:
    """W·values: the residual of weighted least squares on the fixed effects' dummies."""
    root, columns = np.sqrt(weights)[:, None], values.reshape(len(values), -1)
    left = columns - dummies @ np.linalg.lstsq(dummies * root, columns * root, rcond=1e-10)[0]
    left[:, np.linalg.norm(left, axis=0) <= 1e-10 * np.linalg.norm(columns, axis=0)] = 0
    return left.reshape(values.shape)


def cross_fit_within(
    fit: Fit, x: Array, target: Array, folds: Folds, dummies: Array, weights: Array | None = None
) -> Array:
    """As :func:`cross_fit`, for a target that is f(x) plus fixed effects plus noise.

    :class:`OnFeatures` is fitted to W·features and W·target. Any other learner is fitted in
    rounds to f + W(target − f), where f is the earlier rounds' best combination, until a round
    lowers the within loss by under 0.5%.
    """
    if target.ndim == 2:
        return np.column_stack(
            [cross_fit_within(fit, x, v, folds, dummies, weights) for v in target.T]
        )
    w = np.ones(len(target)) if weights is None else weights
    last: Array = np.zeros(len(target))
    if isinstance(fit, OnFeatures):
        for train, test in folds:
            make, extra = fit.features(x[train]), () if weights is None else (w[train],)
            both = (within(v, dummies, w)[train] for v in (make(x), target))
            predict = fit.fit(*both, *extra)
            level = np.average(target[train] - predict(make(x[train])), weights=w[train])
            last[test] = predict(make(x[test])) + level
        return last
    rounds, root, f = np.empty((len(target), 0)), np.sqrt(w), np.zeros(len(target))
    for _ in range(10):
        left = within(target - f, dummies, w)
        last = cross_fit(fit, x, f + left + np.average(target - f, weights=w), folds, weights)
        rounds = np.column_stack([rounds, last])
        design = within(rounds, dummies, w) * root[:, None]
        f = rounds @ np.linalg.lstsq(design, within(target, dummies, w) * root, rcond=None)[0]
        if w @ within(target - f, dummies, w) ** 2 >= 0.995 * w @ left**2:
            break
    return last


def g_mode(
    y: ArrayLike,
    t: ArrayLike,
    x: ArrayLike,
    fit_m: Fit,
    fit_g: Fit,
    folds: Folds,
    *,
    score: Literal["ADML", "IV-type"] = "ADML",
    **sampling: Any,
) -> CrossFit:
    """ADML, or the Z-estimator, with g learnt from y − θ̂t. See :func:`dml` for ``sampling``.

    Examples
    --------
    >>> def polynomial(degree):
    ...     return lambda x, v: lambda new: np.polyval(np.polyfit(x[:, 0], v, degree), new[:, 0])
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(4000, 1))
    >>> t = np.exp(x[:, 0]) + rng.normal(size=4000)
    >>> y = 0.5 * t + x[:, 0] ** 3 + rng.normal(size=4000)
    >>> halves = np.arange(2000), np.arange(2000, 4000)
    >>> round(g_mode(y, t, x, polynomial(1), polynomial(3), [halves, halves[::-1]]).theta, 1)
    0.5
    """
    return dml(y, t, x, fit_m, fit_g, [folds], score=score, outcome_mode="g", **sampling)


def dml(
    y: ArrayLike,
    t: ArrayLike,
    x: ArrayLike,
    fit_m: Fit | Sequence[Fit],
    fit_g: Fit | Sequence[Fit],
    splits: Sequence[Folds],
    *,
    score: Literal["ADML", "IV-type", "partialling out"] = "ADML",
    outcome_mode: Literal["auto", "g", "l"] = "auto",
    basis: Array | None = None,
    weights: Array | None = None,
    clusters: ArrayLike | None = None,
    fixed_effects: ArrayLike | None = None,
) -> CrossFit:
    """Any cell of the table of scores and modes.

    Parameters
    ----------
    t : (n,) or (n, treatments)
    fit_m, fit_g
        Under ADML in g mode, either may be a pool. Every prediction of t is then a control, and
        the best model of y − θ̂t is used for g; the first gives the θ̂ to start from. The
        result allows for the bias that their learning curve shows.
    splits
        One or more lists of (train, test) indices. Several give the mean estimate, and the
        mean variance plus the variance of that mean across splits.
    basis : (n, p), optional
        φ(X), for the effect β′φ(X). Coefficients run over φ within each treatment.
    weights : (n,), optional
        Positive.
    clusters : (n,) or (n, 2), optional
    fixed_effects : (n,) or (n, ways), optional
        Labels, without singletons. The first way is the default of ``clusters``.
    """
    if score not in ("ADML", "IV-type", "partialling out") or outcome_mode not in (
        "auto",
        "g",
        "l",
    ):
        raise InputError(f"Unknown score {score!r} or outcome_mode {outcome_mode!r}.")
    if score == "partialling out" and outcome_mode == "g":
        raise InputError("'partialling out' has no g. Use another score or outcome_mode.")
    (y,) = _vectors(y=y)
    n = len(y)
    t, x = np.asarray(t, dtype=float).reshape(n, -1), np.asarray(x).reshape(n, -1)
    for column in t.T:
        _vectors(t=column)
    phi = np.ones((n, 1)) if basis is None else basis
    w = np.ones(n) if weights is None else weights / np.mean(weights)
    if not (w > 0).all():
        raise InputError("weights must be positive. Remove the rows that have none.")
    learner_weights = None if weights is None else w
    estimates_g = outcome_mode == "g" or (score, outcome_mode) == ("ADML", "auto")

    dummies, kept_noise = None, 1.0
    if fixed_effects is not None:
        labels = np.reshape(fixed_effects, (n, -1))
        clusters = labels[:, 0] if clusters is None else clusters
        dummies = np.hstack([way[:, None] == np.unique(way) for way in labels.T]).astype(float)
        kept_noise = 1 - _shared_leverage(labels, np.reshape(clusters, (n, -1)))

    def W(values: Array) -> Array:
        return values if dummies is None else within(values, dummies, w)

    def times_phi(columns: Array) -> Array:
        return np.column_stack([column * feature for column in columns.T for feature in phi.T])

    phi_t = times_phi(t)
    nothing = np.zeros_like(phi_t)
    pool_m, pool_g = ([fit] if callable(fit) else list(fit) for fit in (fit_m, fit_g))
    if len(pool_m + pool_g) > 2 and not (score == "ADML" and estimates_g):
        raise InputError("A pool needs the score 'ADML' in g mode. Give one learner of each.")

    def final(m_hat: Array, offset: Array, g_of_t: Array, **errors: Any) -> _Final:
        """The final stage, where ``offset`` is what the score subtracts from y."""
        if score == "ADML":
            controls = times_phi(m_hat)
            if estimates_g:
                controls = np.column_stack([np.ones(n), phi, controls, g_of_t])
            controls, instruments = W(controls), phi_t
            if dummies is not None:
                # φ·T holds φ times the unit's effect, so φ·V̂ is its instrument.
                root = np.sqrt(w)[:, None]
                span = _orthonormal(W(m_hat) * root)
                instruments = times_phi(W(t) - span @ (span.T @ (W(t) * root)) / root)
                controls = np.column_stack([np.ones((n, int(estimates_g))), controls])
            return _regress(W(y - offset), W(phi_t), W(instruments), controls, w, **errors)
        left = W(times_phi(W(t - m_hat)))
        regressors = left if score == "partialling out" else W(phi_t - g_of_t)
        return _solve_moments(W(y - offset), regressors, left, w, **errors)

    def first_stage(folds: Folds) -> tuple[Array, Array, Array, Array, tuple[Any, Any]]:
        def predict(fit: Fit, target: Array, on: Folds = folds) -> Array:
            if dummies is None:
                return cross_fit(fit, x, target, on, learner_weights)
            return cross_fit_within(fit, x, target, on, dummies, learner_weights)

        of_t = [predict(fit, t) for fit in pool_m]
        best = np.argmin([np.sum(w @ W(t - each) ** 2) for each in of_t])
        m_hat = np.hstack([of_t[best], *(of_t if len(of_t) > 1 else [])])
        winner, offset = pool_g[0], predict(pool_g[0], y)
        for residual, column in zip((t - of_t[best]).T, t.T, strict=True):
            _require_variation(residual, column)
        if not estimates_g:
            if (score, outcome_mode) == ("IV-type", "auto"):
                left = W(times_phi(W(t - m_hat)))
                rough = _solve_moments(W(y - offset), left, left, w).theta
                offset = predict(winner, y - phi_t @ rough)
            return m_hat, offset, nothing, nothing, (0, 0)

        theta = None
        if len(pool_g) > 1:
            # Fit each at a rough θ̂, move it to a better θ̂ along its own G(t), and compare.
            theta = final(m_hat, offset, nothing).theta
            offsets = np.column_stack([predict(fit, y - phi_t @ theta) for fit in pool_g])
            own = [predict(fit, t) for fit in pool_g]
            better = final(np.hstack([m_hat, *own]), 0 * y, offsets).theta
            moved = offsets.T - [times_phi(each) @ (better - theta) for each in own]
            least = np.argmin(w @ W((y - phi_t @ better - moved).T) ** 2)
            winner, offset = pool_g[least], offsets[:, least]
        g_of_t = predict(winner, phi_t)
        new, cov, _, z = final(m_hat, offset, g_of_t)
        for _ in range(4):
            # Stop once θ̂ is within a standard error of the value at which g was fitted.
            if theta is not None and (new - theta) @ np.linalg.pinv(cov) @ (new - theta) <= len(
                new
            ):
                break
            theta = new
            offset = predict(winner, y - phi_t @ theta)
            if score == "IV-type":
                offset = offset + g_of_t @ theta
            new, cov, _, z = final(m_hat, offset, g_of_t)
        # G carries each row's noise into the other folds, so the variance needs G(z).
        g_of_z = W(predict(winner, z))
        if len(pool_m + pool_g) == 2:
            return m_hat, offset, g_of_t, g_of_z, (0, 0)
        # A pool's best models are fitted again to each half of the training rows.
        assert theta is not None
        roles = (pool_m[best], t), (winner, y - phi_t @ theta), (winner, phi_t)
        halves = [
            final(*(predict(f, v, half) for f, v in roles)) for half in _halves(folds, t, clusters)
        ]
        whole = final(of_t[best], offset, g_of_t)
        return m_hat, offset, g_of_t, g_of_z, _allowance(whole, halves, z.T * w @ phi_t, w)

    results = []
    for folds in splits:
        m_hat, offset, g_of_t, g_of_z, (correction, allowance) = first_stage(folds)
        errors = {"clusters": clusters, "g_of_z": g_of_z}
        errors |= {"correction": correction} if np.any(correction) else {}
        theta, cov, residual, _ = final(m_hat, offset, g_of_t, **errors)
        g_hat = y - phi_t @ theta - residual if estimates_g else offset
        results.append((theta, np.diag(cov) / kept_noise + allowance, m_hat, g_hat))
    theta, variance, m_hat, g_hat = (np.mean(each, axis=0) for each in zip(*results, strict=True))
    if len(results) > 1:
        variance += np.var([each[0] for each in results], axis=0, ddof=1) / len(results)
    se = np.sqrt(variance)
    m_hat = m_hat[:, 0] if t.shape[1] == 1 else m_hat[:, : t.shape[1]]
    if len(theta) == 1:
        return CrossFit(float(theta[0]), float(se[0]), m_hat, g_hat)
    return CrossFit(theta, se, m_hat, g_hat)


class _Final(NamedTuple):
    theta: Array
    cov: Array
    residual: Array
    instruments: Array


def _halves(folds: Folds, t: Array, clusters: Any) -> list[Folds]:
    """Deal each training fold's clusters, or its rows by a discrete t, into two halves."""
    units = np.arange(len(t)) if clusters is None else np.reshape(clusters, (len(t), -1))[:, 0]
    halves: list[list[tuple[Any, Any]]] = [[], []]
    for index, (train, test) in enumerate(folds):
        deck = np.random.RandomState(index).permutation(np.unique(units[train]))
        if clusters is None and np.isin(t, (0, 1)).all():
            deck = np.array(sorted(deck, key=lambda row: tuple(t[row, ::-1])))
        for side in (0, 1):
            halves[side].append((train[np.isin(units[train], deck[side::2])], test))
    return [*halves]


def _allowance(whole: _Final, halves: list[_Final], slope: Array, w: Array) -> tuple[Array, Array]:
    """b / 2 to subtract and (b² + c²) / 4 to add to the variance.

    With Δ the halves' mean less the whole, b = Δθ̂ and c = ‖Δz‖·‖Δe‖ / Σwz².
    """
    b, _, of_e, of_z = (
        (first + second) / 2 - own for own, first, second in zip(whole, *halves, strict=True)
    )
    c_squared = np.linalg.solve(slope, of_z.T) ** 2 @ w * (w @ of_e**2)
    return b / 2, (b**2 + c_squared) / 4


def _shared_leverage(labels: Any, clusters: Any) -> float:
    """The number of effects that span clusters, over the rows that the nested ones leave."""
    nested, spanning = [0], 0
    for way in labels.T:
        inside = [
            any(len(set(each[way == level])) == 1 for each in clusters.T)
            for level in np.unique(way)
        ]
        nested.append(sum(inside))
        spanning += max(len(inside) - sum(inside) - 1, 0)
    return spanning / (len(labels) - max(nested))


def _vectors(**named: ArrayLike) -> list[Array]:
    vectors = [np.asarray(values, dtype=float).squeeze() for values in named.values()]
    for name, vector in zip(named, vectors, strict=True):
        if vectors[0].size < 3:
            raise InputError(f"Too few rows: got {vectors[0].size}, and at least 3 are needed.")
        if vector.shape != (len(vectors[0]),):
            raise InputError(f"{name} must hold one number for each row, not shape {vector.shape}.")
        if not np.isfinite(vector).all():
            raise InputError(f"{name} is not finite. Remove or fill in the missing values.")
        if name == "t" and np.ptp(vector) == 0:
            raise InputError("The treatment is constant, so it has no effect to estimate.")
    return vectors


def _require_variation(residual: Array, t: Array) -> None:
    if np.mean(residual**2) <= 1e-8 * np.var(t):
        raise InputError("The controls determine the treatment, so its effect is not identified.")


def _ratio(outcome: Array, regressor: Array, instrument: Array, t: Array) -> Estimate:
    _require_variation(instrument, t)
    slope = instrument @ regressor
    theta = instrument @ outcome / slope
    scores = instrument * (outcome - theta * regressor)
    return Estimate(float(theta), float(np.sqrt(scores @ scores) / abs(slope)))


def _orthonormal(columns: Array) -> Array:
    """Gram-Schmidt, skipping each column that those before it already span."""
    span = np.empty((len(columns), 0))
    for column in columns.T:
        left = column - span @ (span.T @ column)
        left -= span @ (span.T @ left)
        if np.linalg.norm(left) > 1e-9 * np.linalg.norm(column):
            span = np.column_stack([span, left / np.linalg.norm(left)])
    return span


def _regress(
    outcome: Array,
    phi_t: Array,
    instruments: Array,
    controls: Array,
    w: Array,
    clusters: Any = None,
    g_of_z: Any = 0,
    correction: Any = 0,
) -> _Final:
    """Weighted least squares, with each residual taken as if its cluster had been left out.

    Outside panels, ``phi_t`` is its own instrument.
    """
    root = np.sqrt(w)
    span = _orthonormal(controls * root[:, None])
    design = np.column_stack([span, instruments * root[:, None]])
    regressors = np.column_stack([span, phi_t * root[:, None]])
    solver = np.linalg.pinv(design)
    coef = np.linalg.solve(solver @ regressors, solver @ (outcome * root))
    coef[span.shape[1] :] -= correction
    residual = outcome * root - phi_t @ coef[span.shape[1] :] * root
    residual -= span @ (span.T @ residual)
    if clusters is None:
        held_out = residual / (1 - np.sum(design * solver.T, axis=1))
    else:
        held_out = np.zeros(len(w))
        for sign, groups in _groupings(clusters):
            for rows in groups:
                block = np.eye(len(rows)) - design[rows] @ solver[:, rows]
                held_out[rows] += sign * np.linalg.solve(block, residual[rows])
    z = instruments - span @ (span.T @ (instruments * root[:, None])) / root[:, None]
    influence = np.linalg.solve(z.T * w @ phi_t, (z - g_of_z).T * root * held_out).T
    return _Final(coef[-phi_t.shape[1] :], _sandwich(influence, clusters), residual / root, z)


def _solve_moments(
    outcome: Array, regressors: Array, z: Array, w: Array, clusters: Any = None, g_of_z: Any = 0
) -> _Final:
    """The root of Σ w·z·(outcome − θ′regressors)."""
    slope = z.T * w @ regressors
    theta = np.linalg.solve(slope, z.T * w @ outcome)
    residual = outcome - regressors @ theta
    influence = np.linalg.solve(slope, (z - g_of_z).T * w * residual).T
    return _Final(theta, _sandwich(influence, clusters), residual, z)


def _groupings(clusters: Any) -> list[tuple[int, list[Any]]]:
    """Each way's clusters with the sign +1, and with two ways their intersections with −1."""
    table = np.reshape(clusters, (len(clusters), -1))
    ways = [(1, table[:, [j]]) for j in range(table.shape[1])]
    groupings = []
    for sign, labels in ways + [(-1, table)] * (table.shape[1] - 1):
        rows: dict[tuple[Any, ...], list[int]] = {}
        for row, label in enumerate(labels):
            rows.setdefault(tuple(label), []).append(row)
        groupings.append((sign, list(rows.values())))
    return groupings


def _sandwich(influence: Array, clusters: Any) -> Array:
    if clusters is None:
        return influence.T @ influence
    parts = []
    for _, groups in _groupings(clusters):
        sums = np.array([influence[rows].sum(axis=0) for rows in groups])
        parts.append(sums.T @ sums)
    if len(parts) == 1:
        return parts[0]
    # Each way adds what it has in excess of the intersections, and never takes away.
    cov = base = parts[2]
    units = np.sqrt(np.outer(np.diag(base), np.diag(base)))
    for part in parts[:2]:
        values, vectors = np.linalg.eigh((part - base) / units)
        cov = cov + units * (vectors @ np.diag(np.maximum(values, 0)) @ vectors.T)
    return cov
