"""Small synthetic runs and data files."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
REAL_HARNESS = os.environ.get("AMB_HARNESS")
HARNESS = Path(REAL_HARNESS) if REAL_HARNESS else ROOT / "tests" / "standin"
CATEGORIES = ("information_extraction", "summarization")

needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="../shared, with the public data, is absent"
)


def save(path, value):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), "utf-8")
    return path


def read(path):
    return json.loads(Path(path).read_bytes())


def beam_rows(conversations=2, each=2, **fields):
    return [
        {
            "query_id": f"{c}_{CATEGORIES[q % 2]}_{q // 2}",
            "query": f"{'Summarise' if q % 2 else 'Name'} item {c}-{q}.",
            "context": (
                f"## Memory 1\nItem {c}-{q} is blue.\n\n## Memory 2\nIt rained on 2024-03-15."
            ),
            "gold_answers": ["GOLD blue"],
            "meta": {
                "conversation_id": str(c),
                "question_category": CATEGORIES[q % 2],
                "rubric": ["GOLD says blue", "GOLD says rain"],
            },
        }
        | fields
        for c in range(1, conversations + 1)
        for q in range(each)
    ]


def run_file(path, rows, **top):
    stated = {"dataset": "beam", "split": "100k", "run_name": Path(path).stem}
    return save(path, stated | top | {"results": rows})


def scored_file(path, scores, tokens=20, **top):
    """`scores` is conversations by queries."""
    rows = beam_rows(len(scores), len(scores[0]), context="word" + " word" * (tokens - 1))
    flat = [float(score) for conversation in scores for score in conversation]
    rows = [row | {"score": score} for row, score in zip(rows, flat, strict=True)]
    return run_file(path, rows, **{"answer_llm": "r", "judge_llm": "j"} | top)


def beam_data(conversations=2):
    def conversation(name):
        said = [
            (
                "user",
                f"My kayak number {name} is painted bright orange with white stripes. ->-> 1,1",
            ),
            (
                "assistant",
                "Store the kayak upside down on padded racks. " + "Boats need care. " * 60,
            ),
            ("user", f"I moved the launch of boat {name} to the second weekend of June."),
            ("assistant", "Then book the slipway a fortnight ahead, as it fills up quickly."),
        ]
        turns = [{"id": n, "role": role, "content": text} for n, (role, text) in enumerate(said)]
        turns[0]["time_anchor"], turns[2]["time_anchor"] = "March-15-2024", "April-02-2024"

        def probe(question, answer, ids):
            rubric = [f"LLM response should state: {answer}"]
            return [
                {"question": question, "answer": answer, "rubric": rubric, "source_chat_ids": ids}
            ]

        return {
            "conversation_id": name,
            "chat": [turns[:2], turns[2:]],
            "probing_questions": {
                "abstention": probe("What did the paddle cost?", "unknown", None),
                "information_extraction": probe("What colour is my kayak?", "orange", [0]),
                "summarization": probe("Summarise the launch plans.", "June slipway", [2, 3]),
            },
        }

    return [conversation(str(number)) for number in range(1, conversations + 1)]
