"""Progress on stderr: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[bool], None]]:
    """Yields a function to call once for each item, with whether it failed."""
    started = printed = time.monotonic()
    done = failures = 0
    on_terminal = sys.stderr.isatty()
    text = TextColumn("{task.description}", markup=False)
    bar = Progress(BarColumn(20), text, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(title, total=total)

    def advance(failed: bool) -> None:
        nonlocal done, failures, printed
        done, failures, now = done + 1, failures + failed, time.monotonic()
        rate = done / max(now - started, 1e-3)
        left = timedelta(seconds=round((total - done) / rate))
        pace = f"{rate:.1f}/s" if rate >= 1 else f"{60 * rate:.1f}/min"
        line = f"{title}: {done}/{total}, {pace}, {left} left, {failures} failed"
        if on_terminal:
            bar.update(task, completed=done, description=line)
        elif done == total or now - printed >= _SECONDS_BETWEEN_LINES:
            print(line, file=sys.stderr, flush=True)
            printed = now

    if on_terminal:
        with bar:
            yield advance
    else:
        yield advance
