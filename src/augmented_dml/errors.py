"""The package's errors and warnings."""

__all__ = [
    "AugmentedDMLError",
    "AugmentedDMLWarning",
    "DeclinedError",
    "HostError",
    "InputError",
    "SupportWarning",
]


class AugmentedDMLError(Exception):
    """Base class of every error that the package raises."""


class InputError(AugmentedDMLError, ValueError):
    """The data, a learner or an option cannot give a meaningful estimate."""


class DeclinedError(AugmentedDMLError, NotImplementedError):
    """A host's feature has no right answer under the chosen score."""


class HostError(AugmentedDMLError, ImportError):
    """DoubleML or EconML is missing, or its version is not supported."""


class AugmentedDMLWarning(UserWarning):
    """Base class of every warning that the package emits."""


class SupportWarning(AugmentedDMLWarning):
    """A prediction was asked for at doses that the data do not cover."""
