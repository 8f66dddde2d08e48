"""The table of how an estimate was made."""

import numpy as np

from augmented_dml._estimands.repeat import Repeated
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.overlap import Overlap
from augmented_dml._estimate.subject import Subject
from augmented_dml._result import Text
from augmented_dml._version import __version__
from augmented_dml.report.column import p_value_text
from augmented_dml.report.text import Section, counted, joined, number


def score_name(repeated: Repeated, subject: Subject) -> str:
    """The estimator, in a word."""
    if subject.question.estimand != "weighted":
        return "AIPW"
    if repeated.first.folds or repeated.first.members:
        return "ADML"
    return "2SLS" if subject.instruments else "least squares"


def method(fits: Fits, text: Text, overlaps: list[Overlap]) -> Section:
    """Its lines, but for those that have nothing to say."""
    repeated, subject, effects = fits.outcomes[0], fits.subject, fits.effects
    data, (of_y, of_t) = repeated.first.data, repeated.first.models
    rows = f"{text.rows:,}" + ("" if data.counts is None else f", given in {len(data.y):,}")
    rows += ", weighted" if text.details["Weighted"] else ""
    rows += "" if subject.weights is None else f" by {subject.weights}"
    arms = {arm: own for each in overlaps for arm, *own in each.effective_rows.itertuples()}
    allowed = (
        zip(text.names, effects.allowed, effects.se, strict=True) if effects.allowed.any() else ()
    )
    role, sizes = "Instrument" if subject.instruments else "Treatment", subject.allocation
    score = score_name(repeated, subject)
    lines = {
        "Rows": rows,
        "Effective rows": joined([f"{w:,.0f} of {n:,} {arm}" for arm, (n, w) in arms.items()]),
        "Arms' sizes": sizes and f"against the chances stated, p-value {p_value_text(sizes[2])}",
        "Controls": "" if subject.readings else ", ".join(map(str, subject.controls)),
        "Fixed effects": ", ".join(data.fixed_effects),
        "Errors": _errors(repeated, subject),
        "Outcome model": f"{of_y}{_favourite(repeated, 'g')}",
        f"{role} model": f"{of_t}{_favourite(repeated, 'm')}",
        "Bias": "; ".join(
            f"{term}: the error includes an allowance of {number(size, se)}"
            for term, size, se in allowed
        ),
        "Splits": _splits(fits),
        "Method": f"{score}; augmented-dml {__version__}, seed {subject.seed}",
    }
    return Section("", "", (), [(name, line) for name, line in lines.items() if line])


def _errors(repeated: Repeated, subject: Subject) -> str:
    data = repeated.first.data
    by = f" by {joined([*map(str, subject.clusters)])}" if subject.clusters else ""
    if data.blocks is not None:
        blocks = counted(int(data.blocks.groups.max()) + 1, "block")
        lone = "; one with a single unit in an arm is a cluster" * (data.clusters is not None)
        return f"{f'clustered{by}' if by else 'robust'}, within {blocks}{lone}"
    if counts := data.cluster_counts:
        return f"clustered{by}, CR3; {' and '.join(counted(c, 'cluster') for c in counts)}"
    return "robust, HC3" if subject.question.estimand == "weighted" else "robust, jackknife"


def _splits(fits: Fits) -> str:
    if not (folds := fits.outcomes[0].first.folds):
        return "none: the models were fitted to all rows, without cross-fitting"
    splits = f"{fits.n_splits}, of {len(folds)} folds, cross-fitted"
    if fits.n_splits == 1:
        return splits
    noise = np.max(fits.facts.split_noise / fits.effects.se)
    return f"{splits}; another seed moves an estimate by about {noise:.2f} standard errors"


def _favourite(repeated: Repeated, role: str) -> str:
    """The pool member that most often won a role."""
    wins: dict[str, int] = {}
    for (learner, played), count in repeated.roles.items():
        wins[learner] = wins.get(learner, 0) + count * (role in played.split())
    if len(wins) < 2:
        return ""
    return f"; most often best: {max(wins, key=wins.__getitem__)}"
