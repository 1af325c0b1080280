"""Cells as values. Whatever could be read two ways is refused."""

import ast
import json
import math
import re
from contextlib import suppress
from typing import Any

from amb_plugin.errors import InputError

_BLANKS = frozenset({"", "null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"})
_TRUE = frozenset({"true", "yes", "y", "t", "1", "1.0", "wahr", "vrai", "verdadero"})
_FALSE = frozenset({"false", "no", "n", "f", "0", "0.0", "falsch", "faux", "falso"})


def is_blank(value: Any) -> bool:
    return value is None or str(value).strip().lower() in _BLANKS


def as_text(value: Any) -> str:
    if value is None:
        return ""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    return text.encode("utf-8", "replace").decode() if not text.isascii() else text


def as_id(value: Any) -> str:
    """A spreadsheet or a data frame turns the id 7 into 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", as_text(value).strip())


def as_flag(value: Any, name: str) -> bool | None:
    if is_blank(value):
        return None
    word = str(value).strip().lower()
    if word not in _TRUE | _FALSE:
        raise InputError(f"`{name}` is {value!r:.40}; write true or false")
    return word in _TRUE


def as_score(value: Any, name: str = "score") -> float | None:
    if is_blank(value):
        return None
    if isinstance(value, bool):
        return float(value)
    text = str(value).strip()
    score = _float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    if not 0 <= score <= 1:
        raise InputError(f"`{name}` is {value!r:.40}; write a number from 0 to 1")
    return score


def as_amount(value: Any, name: str) -> float | None:
    if is_blank(value):
        return None
    text = re.sub(r"[\s']", "", str(value))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"`{name}` is {value!r}, which can be read two ways; use a decimal point")
    decimal_comma = text.count(",") == 1 and text.rfind(",") > text.rfind(".")
    amount = _float(
        text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")
    )
    if not 0 <= amount < math.inf:
        raise InputError(f"`{name}` is {value!r:.40}; write a number from 0 up")
    return amount


def as_structure(value: Any) -> Any:
    """A list or mapping that was written into a text, as JSON or as Python; else the value."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json.loads(json.dumps(parse(value.strip())))
    return value


def as_list(value: Any) -> list[Any]:
    value = as_structure(value)
    if isinstance(value, list):
        return value
    return [] if value is None or not str(value).strip() else [value]


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
