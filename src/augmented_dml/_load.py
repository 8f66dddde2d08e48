"""Opens a saved result."""

from augmented_dml._core.averages import Levels
from augmented_dml._core.instruments import Diagnosis, Moments
from augmented_dml._core.rare import Rare
from augmented_dml._did.result import DiD
from augmented_dml._did.words import Account
from augmented_dml._estimands.differences import Weighed
from augmented_dml._estimate.derived import ArmMeans
from augmented_dml._estimate.doses import Curve
from augmented_dml._estimate.fits import Facts
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.policy import Policy
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.targeting import Groups
from augmented_dml._files import FilePath
from augmented_dml._result import Ratio, Result, Text
from augmented_dml._saved import read
from augmented_dml._tables.arms import ArmLabels
from augmented_dml.report.text import Section

_RESULTS = Result, Estimate, DiD, Curve, Groups, Policy
_NUMBERS = Levels, Diagnosis, Moments, Rare, Weighed, ArmMeans, Facts, Ratio
_WORDS = Account, Labels, Text, ArmLabels, Section


def load(path: FilePath) -> Result:
    """A result as it was saved. It declines whatever needs the rows.

    Parameters
    ----------
    path : str or Path
        A file that a result's ``save`` wrote, or a command's ``--save``.
    """
    return read(path, (*_RESULTS, *_NUMBERS, *_WORDS))
