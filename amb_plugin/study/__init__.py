"""Driving the stages: making contexts, comparing runs, and running a whole study."""
