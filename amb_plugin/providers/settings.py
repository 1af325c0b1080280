"""Providers' settings, from the environment. A value that is not understood is never ignored."""

import os
from collections.abc import Mapping
from typing import TypeVar

from amb_plugin.errors import InputError

SWITCH = dict.fromkeys(("on", "1", "true", "yes"), True) | dict.fromkeys(
    ("off", "0", "false", "no"), False
)

T = TypeVar("T")


def choice(name: str, options: Mapping[str, T], default: T) -> T:
    value = os.environ.get(name, "").strip().lower()
    if value and value not in options:
        raise InputError(f"{name} is {value!r}. Set it to one of: {', '.join(options)}.")
    return options[value] if value else default


def whole_number(name: str, least: int) -> int | None:
    value = os.environ.get(name, "").strip()
    if value and not (value.isascii() and value.isdigit() and int(value) >= least):
        raise InputError(f"{name} is {value!r}. Set it to a whole number, {least} or more.")
    return int(value) if value else None
