"""Holds the adapters to the reference: one table of cases, run through each host.

Run it with ``augmented-dml check``, or with ``pytest --pyargs augmented_dml.conformance``.
"""

from augmented_dml.conformance._cases import CASES, Case
from augmented_dml.conformance._check import TOLERANCE, Comparison, compare

__all__ = ["CASES", "TOLERANCE", "Case", "Comparison", "compare"]
