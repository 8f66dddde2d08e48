"""Runs each command of docs/benchmarks.md, and rewrites its tables."""

import argparse
import re
import subprocess
import sys

from common import PAGE

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that the commands call DATA")
    folder = parser.parse_args().data
    for command in re.findall(r"`python (benchmarks/(?!all)[^`]+)`", PAGE.read_text("utf-8")):
        words = [word.replace("DATA", folder) for word in command.split()]
        subprocess.run([sys.executable, *words, "--publish"], cwd=PAGE.parents[1], check=True)
