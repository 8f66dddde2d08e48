"""Runs the PLR tests that DoubleML ships, with AugmentedPLR in the place of DoubleMLPLR."""

import sys
from pathlib import Path

import doubleml
import pytest

from augmented_dml.doubleml import AugmentedPLR

# This one downloads data when it is imported.
DOWNLOADS = {"test_plr_classifier.py"}


class Rebind:
    """A pytest plugin that swaps the class, and counts how often ours is built."""

    built = 0

    def pytest_configure(self):
        plugin = self

        class Counted(AugmentedPLR):
            def __init__(self, *args, **kwargs):
                plugin.built += 1
                super().__init__(*args, **kwargs)

        doubleml.DoubleMLPLR = Counted


if __name__ == "__main__":
    folder = Path(doubleml.__file__).parent / "plm" / "tests"
    files = [str(f) for f in sorted(folder.glob("test_plr*.py")) if f.name not in DOWNLOADS]
    plugin = Rebind()
    options = ["-q", "--disable-warnings", "-p", "no:cacheprovider", "--rootdir", str(folder)]
    status = pytest.main([*options, *files], plugins=[plugin])
    sys.exit(status or (0 if plugin.built else "The tests never built our class."))
