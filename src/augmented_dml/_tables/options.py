"""How a table is to be read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from augmented_dml.errors import InputError

Names = str | Sequence[str]


@dataclass(frozen=True)
class Reading:
    """The options that every function of a table takes. The command has the same ones.

    Attributes
    ----------
    categorical : list of str
        Numeric controls to treat as categories.
    drop_missing : bool
        Drop incomplete rows. Otherwise a missing control is marked by an indicator, and any
        other missing value is an error.
    decimal : {".", ","}
        The decimal mark of numbers stored as text.
    encoding : str
        Of a text file.
    """

    categorical: Names = ()
    drop_missing: bool = False
    decimal: str = "."
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Reading":
        """From keyword arguments, of which an unknown one is refused as Python would."""
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - known:
            raise TypeError(
                f"Unexpected keyword argument {min(unknown)!r}. Besides those of the signature, "
                f"there are {', '.join(known)}."
            )
        return cls(**options)
