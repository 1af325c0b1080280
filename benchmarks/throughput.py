"""How near a replay comes to the ideal rate, against a stub server that takes 200 ms a call."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import typer

from amb_plugin.datasets.loading import load_corpus
from amb_plugin.defaults import DEFAULT_BUDGET, DEFAULT_TIMEOUT
from amb_plugin.replay.cache import CallCache
from amb_plugin.replay.callers import LiveCaller
from amb_plugin.replay.endpoints import Choice, resolve
from amb_plugin.replay.engine import prepare, replay
from amb_plugin.replay.job import Job
from amb_plugin.replay.neutral import Neutral
from amb_plugin.replay.scoring import Scorer
from amb_plugin.study.contexts import make_contexts
from benchmarks.common import provider, show
from tests.support.stub_llm import StubLlm


def main(data: Path, workers: int = 32, delay: float = 0.2) -> None:
    (source,) = make_contexts(load_corpus(data), provider("ours"), [DEFAULT_BUDGET])
    with closing(StubLlm()) as stub, tempfile.TemporaryDirectory() as folder:
        stub.behave = lambda call: time.sleep(delay)
        endpoints = resolve({"reader": Choice("r"), "judge": Choice("j")}, stub.url, {})
        cache = CallCache(Path(folder) / "calls.sqlite3")
        with closing(LiveCaller(endpoints, cache, DEFAULT_TIMEOUT)) as caller:
            started = time.perf_counter()
            scorer = Scorer(Neutral(), caller)
            run, _ = replay(prepare(Job(source, "throughput"), scorer), scorer, workers)
            took = time.perf_counter() - started
    ideal = len(stub.calls) * delay / workers
    figures = [
        str(len(run.scored)),
        str(len(stub.calls)),
        f"{took:.1f}",
        f"{ideal:.1f}",
        f"{ideal / took:.0%}",
    ]
    show(
        ["queries scored", "calls", "seconds", "ideal seconds", "share of the ideal rate"],
        [figures],
    )


if __name__ == "__main__":
    typer.run(main)
