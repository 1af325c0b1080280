import itertools
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from amb_plugin.tokens import count_tokens, fit_memories, join_memories, split_memories
from tests.support.samples import beam_data, beam_rows, run_file, save


def planned(result):
    return {
        role: (int(calls), int(hits))
        for role, calls, hits in re.findall(r"(?m)^(\w+) +[rjc] +(\d+) +(\d+)", result.out)
    }


@pytest.mark.parametrize("flags", [[], ["--judge-check"], ["--compress", "c"]])
def test_a_dry_run_foretells_the_calls_and_makes_none(replay, stub, flags):
    plan = planned(replay("--dry-run", *flags))
    assert (stub.calls, Path("outputs").exists()) == ([], False)
    replay(*flags)
    made = Counter(
        {"r": "reader", "j": "judge", "c": "compressor"}[call.body["model"]] for call in stub.calls
    )
    assert plan == {role: (calls, 0) for role, calls in made.items()}
    assert planned(replay("--dry-run", *flags)) == {
        role: (0, calls) for role, calls in made.items()
    }


def test_a_dry_run_prices_the_tokens(neutral, stub):
    shown = neutral("--dry-run", "--reader-price", "1000,2000").out
    neutral()
    tokens = sum(count_tokens(call.prompt) for call in stub.reader_calls)
    assert re.search(rf"reader .* {tokens:,} +1,200 +{(tokens + 2400) / 1000:.4f}", shown)


def test_a_limit_is_spread_and_the_same_for_any_run(neutral):
    run_file("in.json", beam_rows(6, 8))
    neutral("--limit", 12)
    first = neutral.column("query_id")
    assert set(Counter(each.rsplit("_", 1)[0] for each in first).values()) == {1}
    run_file("in.json", beam_rows(6, 8, context="other")[::-1])
    neutral("--limit", 12, "--force")
    assert neutral.column("query_id") == first[::-1]


def test_repeats_average_each_query_and_report_the_noise(replay, stub):
    draws = itertools.cycle(["good", "bad", "good"])
    stub.behave = lambda call: call.completion(
        json.dumps(
            {"score": int("<good>" in call.prompt)}
            if call.is_judge
            else {"answer": f"<{next(draws)}>"}
        )
    )
    assert "SD over 3 repeats is 0.5774" in replay("--repeats", 3, "--workers", 1).out
    assert (replay.column("score"), len(stub.reader_calls)) == ([pytest.approx(2 / 3)] * 4, 12)


def test_the_floor_asks_the_reader_with_no_context(replay, stub):
    replay("--control", "no-context")
    assert (replay.column("status"), replay.run["memory_provider"]) == (
        ["scored"] * 4,
        "no-context",
    )
    assert not any("is blue" in call.prompt for call in stub.calls)


def test_the_ceiling_shows_the_gold_turns_alone(replay, cli):
    cli("contexts", "--data", save("data.json", beam_data(1)), "--out", "in.json")
    assert replay("--control", "gold-evidence", "--data", "data.json").code == 0
    assert replay.column("status") == ["unscorable", "scored", "scored"]
    assert (
        replay.column("context")[1].strip()
        == "## Memory 1\n[2024-03-15] User: My kayak number 1 is painted bright orange with white"
        " stripes."
    )


@pytest.mark.parametrize(
    ("context", "kept"),
    [
        (join_memories(["One two.", "Three four five. " * 9, "Six."]), "## Memory 1\nOne two."),
        (join_memories(["A line of text.\n" * 9]), "## Memory 1\nA line of text.\nA line of text."),
        ("No headings here.\n\n" + "More words. " * 9, "No headings here."),
    ],
)
def test_truncation_cuts_at_boundaries(neutral, context, kept):
    run_file("in.json", beam_rows(context=context))
    neutral("--truncate", 17)
    assert (neutral.column("context")[0], neutral.column("context_tokens")[0]) == (
        kept,
        count_tokens(kept),
    )


def test_memories_split_as_they_were_joined_and_fit_exactly():
    memories = ["first\n\n## Memory 7\nquoted", "second.", "third  \n"]
    assert split_memories(join_memories(memories)) == memories
    size = count_tokens(join_memories(memories))
    assert (fit_memories(memories, size), fit_memories(memories, size - 1)) == (
        memories,
        memories[:2],
    )


def test_compression_rewrites_each_memory_without_the_question(replay, stub):
    stub.behave = lambda call: (
        call.body["model"] == "c" and call.completion('{"answer": "A fact."}')
    )
    replay("--compress", "c")
    rewrites = [call.prompt for call in stub.calls if call.body["model"] == "c"]
    assert len(rewrites) == 5  # the memory that all four queries share is rewritten once
    assert not any("item" in prompt or "GOLD" in prompt for prompt in rewrites)
    assert replay.column("context") == [join_memories(["A fact."] * 2)] * 4
    assert replay.run["provenance"]["transforms"] == {"compress": "c"}


def test_progress_is_plain_lines_without_a_terminal(neutral):
    assert re.search(r"(?m)^x: 4/4, [\d.]+/(s|min), 0:00:00 left, 0 failed$", neutral().err)
