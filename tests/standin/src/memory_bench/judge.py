from types import SimpleNamespace

from .llm import Schema

YES_OR_NO = Schema({"correct": {"type": "boolean"}, "reason": {"type": "string"}}, ["correct"])


class GeminiJudge:
    def __init__(self, llm):
        self.llm = llm

    def score(self, query, answer, gold, make_prompt):
        return SimpleNamespace(**self.llm.generate(make_prompt(query, gold, answer), YES_OR_NO))
