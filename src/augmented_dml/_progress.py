"""One progress bar for long work, shown only in a terminal or a notebook."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from augmented_dml._tally import watcher

# Work that ends within this many seconds shows nothing.
DELAY = 1.0


class _Bar:
    """Counts fits. The total grows, because later fits depend on earlier results."""

    def __init__(self, console: Console, description: str) -> None:
        self.display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("fits"),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.task = self.display.add_task(description, total=0)
        self.total = 0
        self.shows_at = time.monotonic() + DELAY

    def track(self, items: Sequence[Any]) -> Iterator[Any]:
        self.total += len(items)
        self.display.update(self.task, total=self.total)
        for item in items:
            if time.monotonic() >= self.shows_at:
                self.display.start()
            yield item
            self.display.advance(self.task)


@contextmanager
def progress(description: str) -> Iterator[None]:
    """Count the fits made inside the block on one bar. Nested blocks share the outermost."""
    console = Console(stderr=True)
    if watcher.get() is not iter or not (console.is_jupyter or console.file.isatty()):
        yield
        return
    if console.is_jupyter:
        # Rich's own notebook display needs ipywidgets; a line that rewrites itself does not.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    bar = _Bar(console, description)
    token = watcher.set(bar.track)
    try:
        yield
    finally:
        watcher.reset(token)
        if bar.display.live.is_started:
            bar.display.stop()
