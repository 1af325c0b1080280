"""Compare runs, conversation by conversation. The same as `amb-frozen stats`."""

from amb_plugin.cli.main import main

if __name__ == "__main__":
    main("stats")
