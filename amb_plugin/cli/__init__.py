"""Argument parsing and wiring, one file a command. Heavy imports wait, so `--help` is quick."""
