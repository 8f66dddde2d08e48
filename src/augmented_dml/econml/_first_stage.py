"""The first stage, in the form that EconML holds and scores."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._nuisance.estimators import (
    SEARCHES,
    Estimator,
    predict_columns,
    predicts_classes,
)
from augmented_dml._nuisance.first_stage import FirstStage
from augmented_dml._nuisance.views import detach
from augmented_dml.econml import _host
from augmented_dml.econml._final_stage import FinalStage
from augmented_dml.econml._inputs import Controls


@dataclass(frozen=True)
class Columns:
    """One fitted model for each column of a target."""

    estimators_: list[Estimator]

    def predict(self, X: Any) -> Array:
        """The columns side by side."""
        return predict_columns(self.estimators_, X)

    def score(self, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        """R², averaged over the columns."""
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class _Chosen:
    """Fitted models, in the place of the host's model selector."""

    def __init__(self, models: list[Estimator], columns: Indices, controls: Controls) -> None:
        self.view = detach(models[0])[0]
        models = [detach(model)[1] for model in models]
        models = [m.best_estimator_ if isinstance(m, SEARCHES) else m for m in models]
        model: Any = models[0] if len(models) == 1 else Columns(models)
        self.classifies = predicts_classes(model)
        self.best_model = _host.FirstStageWrapper(model, self.classifies)
        self.columns, self.controls = columns, controls

    def score(self, X: Any, W: Any, target: Any, **options: Any) -> Any:
        return self.score_matrix(self.controls.matrix(X, W, len(target)), target, **options)

    def score_matrix(self, x: Any, target: Any, **options: Any) -> Any:
        table = np.asarray(target, dtype=float).reshape(len(target), -1)[:, self.columns]
        if np.ndim(target) == 1 and not self.classifies:
            table = table[:, 0]
        return self.best_model.score(None, self.view(x), table, **options)


class FoldStage(_host.ModelNuisance):
    """One fold's fitted models, as ``models_nuisance_`` holds them."""

    _final: FinalStage
    _split: int

    def __init__(
        self, stages: Sequence[FirstStage], fold: int, t_columns: Indices, controls: Controls
    ) -> None:
        of_y = [model for stage in stages if stage.l is not None for model in stage.l.fold(fold)]
        of_t = _Chosen(stages[0].own_m.fold(fold), t_columns, controls)
        super().__init__(_Chosen(of_y, np.arange(len(of_y)), controls), of_t)
        self._by_outcome = [stage.fold(fold) for stage in stages]

    def test_scores(self, x: Any, y: Array, t: Array, weights: Array | None) -> tuple[Any, Any]:
        """The host's scores of the models of Y and T."""
        pairs = (self._model_y, y), (self._model_t, t)
        of_y, of_t = (model.score_matrix(x, v, sample_weight=weights) for model, v in pairs)
        return of_y, of_t

    def followed_by(self, final: FinalStage, split: int) -> "FoldStage":
        """A copy that knows its split's final stage, without which there is no ĝ."""
        bound = copy.copy(self)
        bound._final, bound._split = final, split
        return bound

    def predict(
        self, Y: Any, T: Any, X: Any = None, W: Any = None, **_: Any
    ) -> tuple[Array, Array]:
        """The two residuals of new rows, as ``residuals_`` defines them."""
        x = self._model_t.controls.matrix(X, W, len(Y))
        data = Data(Y, np.reshape(T, (len(Y), -1))[:, self._model_t.columns])
        predictions = [models.predict(x) for models in self._by_outcome]
        return self._final.residuals(data, X, predictions, self._split)
