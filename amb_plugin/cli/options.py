"""Options that more than one command takes."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_WORKERS = 8


class ProtocolName(StrEnum):
    AMB = "amb"
    NEUTRAL = "neutral"
    EVIDENCE = "evidence"


Data = Annotated[
    Path | None,
    Option(metavar="FILE", help="Conversations and questions: BEAM, LoCoMo or your own."),
]
Only = Annotated[str | None, Option(metavar="ID,ID", help="Only these conversations.")]
Protocol = Annotated[
    ProtocolName | None,
    Option(
        metavar="P",
        case_sensitive=False,
        help="amb, neutral or evidence. Default: amb in a clone, else neutral.",
    ),
]
Judge = Annotated[
    str | None,
    Option(metavar="MODEL", help="The judge. Default: AMB_FROZEN_JUDGE, else the reader."),
]
BaseUrl = Annotated[
    str | None,
    Option(metavar="URL", help="An OpenAI-compatible server. Default: AMB_FROZEN_BASE_URL."),
]
RoleUrl = Annotated[str | None, Option(metavar="URL", help="This role's own server.")]
RoleKey = Annotated[
    str | None, Option(metavar="KEY", help="This role's own key. The environment is safer.")
]
RoleParams = Annotated[
    str | None, Option(metavar="JSON", help="Extra request parameters; null removes one.")
]
RolePrice = Annotated[
    str | None, Option(metavar="IN,OUT", help="This role's prices for a million tokens.")
]
Workers = Annotated[int, Option(metavar="N", min=1, max=1024, help="Calls in flight at once.")]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.01, max=86400, help="The longest wait for one reply.")
]
Cache = Annotated[Path, Option(metavar="FILE", help="The call cache.")]
Limit = Annotated[
    int | None,
    Option(metavar="N", min=1, help="A fixed sample, across conversations and categories."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Print calls, tokens, cache hits and cost; call nothing.")
]
Force = Annotated[bool, Option("--force", help="Overwrite scores that came from other inputs.")]
Margin = Annotated[
    float, Option(metavar="X", help="The largest difference that counts as equivalent.")
]


def split_list(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))
