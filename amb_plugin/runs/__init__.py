"""The run: a harness result file. Reading, writing and finding runs, and their provenance."""
