"""Two findings on whether one coefficient describes the effect.

Both are score tests on the challenger's residual e. If the effect is linear and constant, e is
unrelated to every function of the controls and of the treatment's residual v.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import chi2

from augmented_dml._audit.bins import bin_codes
from augmented_dml._audit.challenge import Challenge
from augmented_dml._audit.findings import not_run
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Data, take
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.variance import covariance
from augmented_dml._learning.sampling import sample_rows
from augmented_dml.report.records import Finding

VARIES = "the effect varies"
LEVEL = 0.01
BINS = 5
# Further rows would only find departures too small to matter, and slowly.
MAX_ROWS = 30_000


class _Tests:
    """Score tests on the rows of one challenge."""

    def __init__(self, challenge: Challenge) -> None:
        whole, rng = challenge.data, np.random.RandomState(challenge.seed)
        self.rows = sample_rows(len(whole.y), MAX_ROWS, rng, whole.groups)
        self.data: Data = take(replace(whole, x=None), self.rows)
        solution, j = challenge.challenger.solution, challenge.analysis.position
        self.e, self.z = solution.residual[self.rows], solution.instrument[self.rows]
        v = challenge.treatment_residual[self.rows]
        self.v = (v / v.std())[:, None]
        self.m_hat = challenge.m_hat[self.rows, j, None]
        self.can_bend = len(np.unique(self.data.t[:, j])) > 2

    def p_value(self, tested: Array, *allowed: Array) -> float:
        """Whether ``tested`` explains e, beyond a constant, the effect and ``allowed``."""
        root = np.sqrt(self.data.w)
        null = orthonormal_span(
            self.data.within(np.hstack([self.z, *allowed])), root, constant=True
        )[0]
        both = self.data.within(np.column_stack([self.e, tested])) * root[:, None]
        left = both - null @ (null.T @ both)
        distinct = left.var(axis=0) > 1e-10 * both.var(axis=0)
        if not distinct[1:].any():
            return 1.0
        scores = left[:, :1] * left[:, 1:][:, distinct[1:]]
        scores /= np.linalg.norm(scores, axis=0)
        values, vectors = np.linalg.eigh(covariance(scores, self.data.clusters))
        kept = values > 1e-9 * values[-1]
        statistic = np.sum((scores.sum(axis=0) @ vectors[:, kept]) ** 2 / values[kept])
        return float(chi2.sf(statistic, kept.sum()))


def shape_findings(challenge: Challenge) -> tuple[Finding, Finding]:
    """Whether the response bends, and whether the effect varies."""
    tests = _Tests(challenge)
    bends = _bends(tests)
    return bends, _varies(tests, challenge, bends=bends.fired)


def _bends(tests: _Tests) -> Finding:
    name = "the response bends"
    if not tests.can_bend:
        return not_run(name, "A treatment with two levels cannot bend.")
    # v·m̂ is allowed: where v is skewed, an effect that varies with m̂ would mimic a bend.
    p = tests.p_value(np.hstack([tests.v**2, tests.v**3]), tests.m_hat, tests.v * tests.m_hat)
    return Finding(
        name,
        p < LEVEL,
        p,
        LEVEL,
        "The outcome is not linear in the treatment. The coefficient is then an average of the "
        "slopes at the observed doses, and need not hold at any one dose."
        if p < LEVEL
        else "No departure from a straight line was found.",
        "Trace it with curve() on a result of estimate.",
    )


def _varies(tests: _Tests, challenge: Challenge, *, bends: bool) -> Finding:
    v = tests.v
    # A bent response alone makes the slope follow the usual dose m̂, which is not news.
    common = [v**2, v**3, v * tests.m_hat, v**2 * tests.m_hat] if bends else []
    results = []
    for control in challenge.analysis.controls:
        codes = bin_codes(Control("", control.values[tests.rows], control.levels), BINS)
        if not codes.any():
            continue
        groups = (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)
        candidates = [v * groups]
        if control.levels is None:
            candidates.append(v * codes[:, None])
        if tests.can_bend:
            candidates.append(v**2 * groups)
        allowed = [groups, *common, *([v**2] if tests.can_bend else [])]
        results += [(tests.p_value(tested, *allowed), control.name) for tested in candidates]
    smallest, name = min(results, default=(1.0, ""))
    p = min(1.0, smallest * max(len(results), 1))
    return Finding(
        VARIES,
        p < LEVEL,
        p,
        LEVEL,
        f"The effect differs with {name}. The coefficient is then an average that gives most "
        "weight to the rows whose treatment is least predictable."
        if p < LEVEL
        else "No control was found to change the effect.",
        "Model it with by= or targeting() in estimate, or with cate() or X= in the adapters.",
    )
