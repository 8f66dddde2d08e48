"""Compares an adapter's answer with the reference's."""

import importlib
import warnings
from dataclasses import astuple, dataclass

import numpy as np

from augmented_dml.conformance import _default, _did, _experiment
from augmented_dml.conformance._cases import Case, Route
from augmented_dml.conformance._setup import Numbers

# Both sides make the same fits and differ only in their linear algebra, by about 1e-12.
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Comparison:
    """An adapter's numbers beside the reference's."""

    actual: Numbers
    expected: Numbers

    @property
    def error(self) -> float:
        """The largest relative difference in an estimate, a standard error or an end of a set."""
        actual, expected = (np.concatenate(astuple(each)) for each in (self.actual, self.expected))
        if actual.shape != expected.shape:
            return float("inf")
        # Equal ends may be infinite.
        differ = actual != expected
        return float(np.abs(actual[differ] / expected[differ] - 1).max(initial=0))

    @property
    def conforms(self) -> bool:
        """Whether the difference is within ``TOLERANCE``."""
        return self.error <= TOLERANCE


def compare(case: Case, host: Route) -> Comparison:
    """Run a case through a host's adapter, ``"estimate"`` or ``"did"``, and through the reference.

    Parameters
    ----------
    case : Case
        A row of ``CASES``, or one of your own.
    host : {"doubleml", "econml", "estimate", "did"}
        One of the case's ``hosts``.
    """
    if host == "did":
        return Comparison(*_did.both(case))
    if case.m == "known":
        return Comparison(*_experiment.both(case))
    if case.g == "auto":
        return Comparison(*_default.both(case))
    driver = importlib.import_module(f"augmented_dml.conformance._{host}")
    with warnings.catch_warnings():
        # EconML's remark on a regressor for a discrete treatment is not what is being checked.
        warnings.filterwarnings("ignore", message="First stage model has discrete target")
        warnings.filterwarnings("ignore", message="The data are too few for this surface")
        return Comparison(driver.actual(case), driver.expected(case))
