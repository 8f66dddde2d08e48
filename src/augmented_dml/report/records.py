"""What an audit finds, as frozen records. Their fields are the keys of the JSON format."""

from dataclasses import dataclass
from typing import Literal, get_args

Verdict = Literal["sensitive", "inconclusive", "no sensitivity found"]

# The findings that lead the report when they fire.
LOST_EFFECTS = "lost fixed effects"
IGNORED_CLUSTERS = "ignored clusters"
UNDERSTATED = "overfitting understates the error"
ERROR_FINDINGS = (IGNORED_CLUSTERS, UNDERSTATED)
BY_DID = "average on the treated, by differences in differences"


@dataclass(frozen=True)
class Estimate:
    """An effect and its standard error."""

    estimate: float
    se: float


@dataclass(frozen=True)
class Move:
    """The challenger's estimate less the reproduced one.

    ``paired_se`` is the standard error of that difference. ``tolerance`` is the smallest move
    that counts, in outcome units; ``in_ses`` is the move in reported standard errors.
    """

    size: float
    paired_se: float
    in_ses: float
    tolerance: float


@dataclass(frozen=True)
class ColumnReading:
    """How one of a table's columns was read."""

    name: str
    role: str
    read_as: str


@dataclass(frozen=True)
class Setup:
    """What was fitted."""

    origin: str
    estimator: str
    score: str
    treatment_learner: str
    outcome_learner: str
    rows: int
    folds: int
    clusters: tuple[int, ...]
    weighted: bool
    controls: tuple[str, ...]
    notes: tuple[str, ...]
    fixed_effects: tuple[str, ...]
    columns: tuple[ColumnReading, ...]
    estimand: str


@dataclass(frozen=True)
class Cell:
    """The user's score on one pairing of the user's and the challenger's models."""

    treatment_model: Literal["yours", "challenger"]
    outcome_model: Literal["yours", "challenger"]
    estimate: float
    se: float


@dataclass(frozen=True)
class Bin:
    """Mean residuals in one bin of a control: the user's with its error, and the challenger's."""

    label: str
    yours: float
    se: float
    challenger: float


@dataclass(frozen=True)
class ModelCheck:
    """One of the user's models against the challenger's, out of fold.

    ``z`` tests the difference in squared error. ``control`` explains most of the gap between
    the two models' predictions, and ``bins`` run along it.
    """

    model: Literal["treatment", "instrument", "outcome"]
    rmse: float
    challenger_rmse: float
    z: float
    beaten: bool
    control: str
    bins: tuple[Bin, ...]


@dataclass(frozen=True)
class Member:
    """A learner in the challenger's pool."""

    learner: str
    treatment_rmse: float | None
    outcome_rmse: float | None
    role: str


@dataclass(frozen=True)
class Measure:
    """A number with an optional standard error, or the reason why there is none."""

    name: str
    value: float | None
    se: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Finding:
    """A separate check. One that could not run has no value, and its message says why."""

    name: str
    fired: bool
    value: float | None
    threshold: float | None
    message: str
    next_step: str = ""


@dataclass(frozen=True)
class Point:
    """The mean outcome residual, with its error, in one bin of the treatment residual."""

    treatment: float
    outcome: float
    se: float


@dataclass(frozen=True)
class EffectAudit:
    """The audit of one treatment's effect on one outcome.

    ``averages`` holds a yes-or-no treatment's three average effects, where they may differ.
    """

    outcome: str
    treatment: str
    verdict: Verdict
    reported: Estimate
    reproduced: Estimate
    challenger: Estimate
    move: Move
    next_step: str
    setup: Setup
    cells: tuple[Cell, ...]
    models: tuple[ModelCheck, ...]
    pool: tuple[Member, ...]
    scores: tuple[Measure, ...]
    bias_terms: tuple[Measure, ...]
    stability: tuple[Measure, ...]
    checks: tuple[Finding, ...]
    response: tuple[Point, ...]
    averages: tuple[Measure, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The separate checks that fired, the gravest first."""
        fired = (check for check in self.checks if check.fired)
        return tuple(
            sorted(fired, key=lambda c: (c.name != LOST_EFFECTS, c.name not in ERROR_FINDINGS))
        )

    @property
    def heading(self) -> str:
        """The verdict and the findings in one line, led by what a referee most needs to know."""
        names = [finding.name for finding in self.findings]
        if LOST_EFFECTS in names:
            return f"{self.verdict}, because it lost its fixed effects"
        others = [name for name in names if name not in ERROR_FINDINGS]
        lead = ["the reported standard error is too small"] if len(others) < len(names) else []
        ruling = [] if self.verdict == "no sensitivity found" and names else [self.verdict]
        return "; ".join([*lead, *ruling, *others])

    @property
    def weakest_model(self) -> ModelCheck:
        """The treatment model if it is beaten, since the hosts rest on it; else the worse one."""
        return self.models[0] if self.models[0].beaten else max(self.models, key=lambda m: m.z)


@dataclass(frozen=True, repr=False)
class AuditRecord:
    """The audit of each treatment, with the most worrying one as its headline."""

    effects: tuple[EffectAudit, ...]
    seed: int
    versions: dict[str, str]

    @property
    def _worst(self) -> EffectAudit:
        return min(self.effects, key=lambda effect: get_args(Verdict).index(effect.verdict))

    @property
    def verdict(self) -> Verdict:
        """``"sensitive"``, ``"inconclusive"`` or ``"no sensitivity found"``."""
        return self._worst.verdict

    @property
    def heading(self) -> str:
        """The verdict together with the findings that fired."""
        return self._worst.heading

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict on each treatment; with several outcomes, keys read ``"T on Y"``."""
        several = len({effect.outcome for effect in self.effects}) > 1
        return {
            f"{e.treatment} on {e.outcome}" if several else e.treatment: e.verdict
            for e in self.effects
        }

    @property
    def reported(self) -> Estimate:
        """The estimate under audit."""
        return self._worst.reported

    @property
    def challenger(self) -> Estimate:
        """The pool's estimate. It predicts better, which does not make it correct."""
        return self._worst.challenger

    @property
    def move(self) -> Move:
        """How far the estimate moves under the challenger."""
        return self._worst.move

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The separate findings that fired, over all treatments."""
        return tuple(finding for effect in self.effects for finding in effect.findings)
