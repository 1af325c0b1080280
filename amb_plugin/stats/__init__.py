"""Statistics that respect conversations. Arrays in, frozen dataclasses out; no I/O."""
