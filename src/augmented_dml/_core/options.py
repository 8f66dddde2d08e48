"""The table of scores and outcome modes."""

from enum import Enum
from typing import Literal, get_args

from augmented_dml.errors import InputError

Score = Literal["ADML", "IV-type", "partialling out"]
OutcomeMode = Literal["auto", "g", "l"]


class Method(Enum):
    """One distinct cell of the table; the value is its name in reports."""

    ADML = "ADML, g mode"
    ADML_L = "ADML, l mode"
    ADML_GIVEN = "ADML, given g"
    Z = "IV-type, g mode"
    IV_L = "IV-type, l mode"
    IV_ONE_STEP = "IV-type"
    PARTIALLING_OUT = "partialling out"

    @property
    def fits_g(self) -> bool:
        """Whether the outcome learner is fitted to Y − θT."""
        return self in (Method.ADML, Method.Z, Method.IV_ONE_STEP)

    @property
    def is_adml(self) -> bool:
        """Whether the final stage is the least squares of equation 7."""
        return self in (Method.ADML, Method.ADML_L, Method.ADML_GIVEN)

    def given_g(self) -> "Method":
        """The method that applies this score to predictions of g as they are."""
        return Method.ADML_GIVEN if self.is_adml else Method.IV_ONE_STEP


CELLS: dict[tuple[Score, OutcomeMode], Method] = {
    ("ADML", "auto"): Method.ADML,
    ("ADML", "g"): Method.ADML,
    ("ADML", "l"): Method.ADML_L,
    ("IV-type", "auto"): Method.IV_ONE_STEP,
    ("IV-type", "g"): Method.Z,
    ("IV-type", "l"): Method.IV_L,
    ("partialling out", "auto"): Method.PARTIALLING_OUT,
    ("partialling out", "l"): Method.PARTIALLING_OUT,
}


def resolve_method(score: Score, outcome_mode: OutcomeMode, *, pool: object = None) -> Method:
    """Look up a score and a mode, and refuse what is unknown or meaningless."""
    for name, value, kind in (("score", score, Score), ("outcome_mode", outcome_mode, OutcomeMode)):
        if not isinstance(value, str) or value not in get_args(kind):
            choices = ", ".join(map(repr, get_args(kind)))
            raise InputError(f"Invalid {name} {value!r}. Choose one of {choices}.")
    if (score, outcome_mode) not in CELLS:
        raise InputError(
            "The score 'partialling out' has no g, so outcome_mode='g' is meaningless for it. "
            "Use the score 'ADML' or 'IV-type', or leave outcome_mode at 'auto'."
        )
    method = CELLS[score, outcome_mode]
    if pool is not None and method is not Method.ADML:
        raise InputError(
            f"A pool needs the score 'ADML' in g mode, but the fit uses {method.value!r}. "
            "Leave the score and outcome_mode at their defaults, or drop pool."
        )
    return method
