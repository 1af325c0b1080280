"""Run by path from a clone, to put the plugin's side folder on `sys.path` and arm the hook."""

import sys
from pathlib import Path

_SIDE = Path(__file__).resolve().parents[2]
_PACKAGES = _SIDE / f"packages-{sys.implementation.cache_tag}"

if str(_SIDE) not in sys.path:
    sys.path.insert(0, str(_SIDE))
    sys.path.append(str(_PACKAGES))  # last, so that the harness's own versions always win
    if not _PACKAGES.exists():
        print("amb-plugin: this clone's Python has changed. Run install.py again.", file=sys.stderr)

from amb_plugin.harness.hook import arm  # noqa: E402

arm()
