"""Runs the PLR and PLIV tests that DoubleML ships, with our classes in the place of its own."""

import sys
from pathlib import Path

import doubleml
import pytest

from augmented_dml.doubleml import AugmentedPLIV, AugmentedPLR

# This one downloads data when it is imported.
DOWNLOADS = {"test_plr_classifier.py"}


class Rebind:
    """A pytest plugin that swaps the classes, and notes which of ours are built."""

    def pytest_configure(self):
        self.built = set()
        doubleml.DoubleMLPLR, doubleml.DoubleMLPLIV = map(self.noted, (AugmentedPLR, AugmentedPLIV))

    def noted(self, kind):
        built = self.built

        class Noted(kind):
            def __init__(self, *args, **kwargs):
                built.add(kind)
                super().__init__(*args, **kwargs)

        return Noted


if __name__ == "__main__":
    folder = Path(doubleml.__file__).parent / "plm" / "tests"
    files = [
        str(f)
        for f in sorted([*folder.glob("test_plr*.py"), *folder.glob("test_pliv*.py")])
        if f.name not in DOWNLOADS
    ]
    plugin = Rebind()
    options = ["-q", "--disable-warnings", "-p", "no:cacheprovider", "--rootdir", str(folder)]
    status = pytest.main([*options, *files], plugins=[plugin])
    sys.exit(
        status or (0 if len(plugin.built) == 2 else "The tests never built one of our classes.")
    )
