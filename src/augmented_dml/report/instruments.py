"""Instruments in words, for every summary that has them."""

from collections.abc import Sequence

import numpy as np

from augmented_dml._core.instruments import WEAK, Diagnosis, Interval
from augmented_dml.report.text import joined, number

ESTIMAND = (
    "Estimand: where the effect differs between rows, an average over those whose treatment the "
    "instruments move (a local average), if they move nobody's the other way."
)
EXCLUSION = (
    "No test can show that an instrument reaches the outcome only through the treatment, and is "
    "unconfounded given the controls. That exclusion restriction rests on your argument."
)


def robust_set(pieces: Sequence[Interval]) -> str:
    """A 95% Anderson-Rubin set, and what its shape means."""
    start = (
        "The 95% Anderson-Rubin set, which holds for weak instruments too if one model is right, is"
    )
    if not pieces:
        return (
            f"{start} empty: no effect agrees with all instruments, so one is invalid or they "
            "move different people."
        )
    ends = np.array([end for piece in pieces for end in piece if np.isfinite(end)])
    scale = np.ptp(ends) / 4 if len(ends) > 1 else 1.0
    text = joined([f"from {number(low, scale)} to {number(high, scale)}" for low, high in pieces])
    if np.isfinite(pieces).all():
        return f"{start} {text}."
    return (
        f"{start} {text}. It is unbounded because the data cannot rule out that the instruments "
        "do not move the treatment at all, which would let an effect of any size fit."
    )


def diagnosis_in_words(
    diagnosis: Diagnosis, terms: Sequence[str], *, is_ratio: bool = False
) -> list[str]:
    """The first stage's strength, the robust set, and any test of over-identification."""
    strength = diagnosis.strength if len(terms) > 1 else [diagnosis.strength.min()]
    pairs = [*zip(terms, strength, strict=True)]
    lines = [
        f"The first stage's robust F is {joined([f'{f:,.1f} for {term}' for term, f in pairs])}."
    ]
    if diagnosis.strength.min() < WEAK:
        lines[0] += (
            f" Under {WEAK:.0f} the instruments are weak, and the estimate and its standard error "
            f"mislead."
        )
    if diagnosis.moments is not None:
        narrow = " It also tests that the instruments agree, so it can be narrow if they do not."
        pieces = diagnosis.moments.confset(0.95)
        lines.append(robust_set(pieces) + (narrow if pieces and diagnosis.surplus > 0 else ""))
    elif is_ratio:
        lines.append("Each interval spans its Anderson-Rubin set, which holds for weak ones too.")
    else:
        lines.append(
            "With several effects, only those whose instruments are strong have a valid test."
        )
    if np.isfinite(diagnosis.agreement):
        lines.append(
            f"The test of over-identification, that all instruments give the same effect, has "
            f"J = {diagnosis.hansen_j:.2f} on {diagnosis.surplus} degrees of freedom, and a "
            f"p-value of {diagnosis.agreement:.3f}."
        )
    elif diagnosis.surplus > 0:
        lines.append("There are too few clusters for a test of over-identification.")
    return lines
