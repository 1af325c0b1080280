"""Replay a run's contexts through one reader and one judge. The same as `amb-frozen eval`."""

from amb_plugin.cli.main import main

if __name__ == "__main__":
    main("eval")
