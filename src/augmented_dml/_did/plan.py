"""All that a difference in differences depends on, so that it can be run again."""

from dataclasses import dataclass, field
from typing import Any

from augmented_dml._did.models import Models, Watch
from augmented_dml._did.reading import Study
from augmented_dml._did.words import Account, no_cells
from augmented_dml._estimands.differences import Cells, Weighed
from augmented_dml.errors import InputError


@dataclass(frozen=True)
class Plan:
    """A study, and the options of ``did``."""

    study: Study
    never_only: bool
    anticipation: int
    model_y: Any = "auto"
    model_t: Any = "auto"
    extrapolate: bool = False
    seed: int = 0
    origin: dict[str, Any] = field(default_factory=dict)

    def run(self, n_jobs: int | None, watch: Watch | None = None) -> tuple[Weighed, Account]:
        """Fit every cell."""
        own = self.model_y, self.model_t, self.extrapolate, self.seed
        models = Models(*own, n_jobs, self.study.labels, watch)
        cells = Cells(self.study.adoption, models, self.never_only, self.anticipation)
        if (fitted := cells.fit()) is None:
            raise InputError(no_cells(cells))
        return fitted, Account.of(self.study, cells, models, self.origin)
