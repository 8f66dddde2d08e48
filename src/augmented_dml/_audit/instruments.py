"""The audit of an estimate with instruments."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from augmented_dml._audit import findings, missed
from augmented_dml._audit.challenge import Challenge
from augmented_dml._audit.verdict import Duel
from augmented_dml._core.data import Array, Predictions
from augmented_dml._core.instruments import WEAK, Diagnosis
from augmented_dml._core.scores import IV_ONE_STEP
from augmented_dml._core.solver import solve
from augmented_dml.report.instruments import EXCLUSION, robust_set
from augmented_dml.report.records import Cell, Finding

DISAGREE = 0.01
UNTESTABLE = findings.not_run("the exclusion restriction", f"The audit cannot test it. {EXCLUSION}")


class InstrumentChallenge(Challenge):
    """Here m predicts the instruments, and no model of the treatment matters."""

    @property
    def _diagnosis(self) -> Diagnosis:
        assert self.challenger.diagnosis is not None
        return self.challenger.diagnosis

    def _own_residual(self, theta: Array) -> Array:
        solution = self.user.solution
        return solution.residual + solution.regressors @ (solution.theta - theta)

    def duels(self) -> tuple[Duel, Duel]:
        """The worst predicted instrument's model, then the outcome's at the challenger's θ."""
        data, rival = self.data, self.challenger
        own = self.user.data.within(data.source - self.user.stage.m.values)
        other = data.source - rival.m_hat
        j = int(np.argmax(data.mean(own**2) / data.mean(other**2)))
        of_y = self._own_residual(rival.solution.theta), self.residual
        return (
            Duel(data, self.analysis.controls, "instrument", own[:, j], other[:, j]),
            Duel(data, self.analysis.controls, "outcome", *of_y),
        )

    def cells(self) -> tuple[Cell, ...]:
        """The estimate with either side's model of the instruments and either side's of g."""
        user, own = self.user, self.user.stage.predictions
        new_g = solve(IV_ONE_STEP, user.data, Predictions.of(own.m_hat, self.challenger.g_hat))
        swapped = replace(own, m_hat=self.m_hat, pool_of_t=own.m_hat[:, :0], halves=(), missed=None)
        new_m = solve(user.solution.score, user.data, swapped)
        return (
            Cell("yours", "yours", **vars(self.reproduced)),
            Cell("yours", "challenger", **vars(self.effect(new_g))),
            Cell("challenger", "yours", **vars(self.effect(new_m))),
            Cell("challenger", "challenger", **vars(self.estimate)),
        )

    @cached_property
    def checks(self) -> tuple[Finding, ...]:
        """The findings that apply."""
        return (
            findings.ignored_clusters(self),
            self._weak(),
            self._disagreement(),
            UNTESTABLE,
            findings.influential_rows(self.user.solution.influence @ self.analysis.contrast),
            findings.lost_effects(self),
            missed.of_coefficient(self),
        )

    def _weak(self) -> Finding:
        """By the challenger's first stage, since a wrong model can make them look strong."""
        found, q = self._diagnosis, self.data.t.shape[1]
        return weak_instruments(found, found.strength.reshape(q, -1)[self.analysis.position].min())

    def _disagreement(self) -> Finding:
        name, p = "the instruments disagree", self._diagnosis.agreement
        if np.isnan(p):
            return findings.not_run(
                name, "It needs more instruments than treatments, and more clusters still."
            )
        return Finding(
            name,
            p < DISAGREE,
            p,
            DISAGREE,
            "They give different effects. One is invalid, or they move different people.",
            "Estimate with each instrument alone, and report them all.",
        )


def weak_instruments(found: Diagnosis, strength: float) -> Finding:
    """The first stage's F, and the set that survives a small one."""
    # JSON has no infinity, which a treatment that is its own instrument would give.
    strength = min(float(strength), 1e12)
    robust = "" if found.moments is None else f" {robust_set(found.moments.confset(0.95))}"
    return Finding(
        "weak instruments",
        strength < WEAK,
        strength,
        WEAK,
        f"Given the controls, the first stage's robust F is {strength:.1f}, so the usual "
        f"interval is unreliable, as is this audit's move.{robust}",
        "Report the Anderson-Rubin set, which refit.robust_confset() gives.",
    )
