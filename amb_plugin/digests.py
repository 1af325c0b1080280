"""The one hash that ties runs, calls and provenance to their content."""

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
