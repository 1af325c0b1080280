import os
from collections import namedtuple

Schema = namedtuple("Schema", "properties required")


class Unreachable:
    model_id = "hosted:default"

    def generate(self, prompt, schema):
        raise ConnectionError("the default models are out of reach")


REGISTRY = {"hosted": Unreachable}


def get_answer_llm():
    return REGISTRY[os.environ.get("OMB_ANSWER_LLM", "hosted")]()


def get_judge_llm():
    return REGISTRY[os.environ.get("OMB_JUDGE_LLM", "hosted")]()
