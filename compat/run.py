"""Builds the wheel, tests it in each supported environment, and writes the support table.

Usage: python compat/run.py [--oldest-python PATH] [--newest-python PATH] [environment ...]
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "support.md"
REQUIRED = re.findall(
    r'(?m)^    "([\w-]+)>=([\d.]+)(;.*)?",$',
    (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("optional-dependencies")[0],
)
LOWEST = [f"{name}=={version}.*{marker}" for name, version, marker in REQUIRED]
# Each environment's extras and pins.
ENVIRONMENTS = {
    "oldest": ("doubleml,econml,test", ["doubleml==0.11.3", "econml==0.16.0", *LOWEST]),
    "newest": ("doubleml,econml,test", []),
    "doubleml-only": ("doubleml,test", []),
    "econml-only": ("econml,test", []),
    "no-host": ("test", []),
}
SHOWN = ("doubleml", "econml", "scikit-learn", "pandas")
VERSIONS = f"""
import json, platform
from importlib import metadata
found = {{d.name.lower(): d.version for d in metadata.distributions()}}
print(json.dumps([platform.python_version(), *(found.get(name, "none") for name in {SHOWN})]))
"""


def run(*command, cwd=None, check=True) -> subprocess.CompletedProcess:
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout[-6000:], result.stderr[-3000:], sep="\n")
    if check:
        result.check_returncode()
    return result


def outcome(result: subprocess.CompletedProcess) -> str:
    counts = re.findall(r"\d+ (?:passed|failed|skipped|errors?)", result.stdout.splitlines()[-1])
    return ("FAILED: " if result.returncode else "") + ", ".join(counts)


def test_in(name: str, base_python: str, wheel: Path, work: Path, uv: Path) -> list[str]:
    extras, pins = ENVIRONMENTS[name]
    run(uv, "venv", "--python", base_python, work / name)
    python = work / name / "bin" / "python"
    run(uv, "pip", "install", "--python", python, f"{wheel}[{extras}]", *pins)
    # The copy has no src, so the tests can only import the wheel.
    suite = ["-m", "pytest", "-q", "-n", "2", "--ignore", "tests/test_docs.py"]
    ours = outcome(run(python, *suite, cwd=work / "project", check=False))
    theirs = ""
    if name in ("oldest", "newest"):
        theirs = outcome(run(python, ROOT / "compat" / "on_our_class.py", cwd=work, check=False))
    return [name, *json.loads(run(python, "-c", VERSIONS).stdout), ours, theirs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("environments", nargs="*", help=f"any of {', '.join(ENVIRONMENTS)}")
    parser.add_argument("--oldest-python", default=sys.executable, help="for the oldest hosts")
    parser.add_argument("--newest-python", default=sys.executable, help="for all the others")
    settings = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        run(sys.executable, "-m", "venv", work / "tools")
        run(work / "tools" / "bin" / "pip", "install", "uv")
        uv = work / "tools" / "bin" / "uv"
        run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", work, ROOT)
        (wheel,) = work.glob("*.whl")
        for part in ("tests", "docs"):
            shutil.copytree(ROOT / part, work / "project" / part)
        shutil.copy(ROOT / "pyproject.toml", work / "project")
        rows = []
        for name in settings.environments or ENVIRONMENTS:
            python = settings.oldest_python if name == "oldest" else settings.newest_python
            rows.append(test_in(name, python, wheel, work, uv))
            print(*rows[-1], sep=" | ", flush=True)

    if not settings.environments:
        header = ["environment", "Python", *SHOWN, "our tests", "DoubleML's own tests"]
        table = "\n".join(
            f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)
        )
        page = PAGE.read_text(encoding="utf-8")
        block = f"<!-- support -->\n{table}\n<!-- end -->"
        PAGE.write_text(
            re.sub("(?s)<!-- support -->.*?<!-- end -->", block, page), encoding="utf-8"
        )
    return int(any("FAILED" in cell for row in rows for cell in row))


if __name__ == "__main__":
    sys.exit(main())
