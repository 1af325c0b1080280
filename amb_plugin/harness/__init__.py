"""The only code that knows `memory_bench`: adapters, registration, its protocol, the installer."""
