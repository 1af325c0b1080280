"""The errors that users see: a message with the cause and the cure, and an exit code."""


class PluginError(Exception):
    """The work could not be done."""

    exit_code = 1


class InputError(PluginError, ValueError):
    """A file, flag or setting is wrong."""

    exit_code = 2
