"""The one error that is the user's to fix."""


class InputError(Exception):
    """Bad input or usage. The message names the file, the cause and the remedy; commands exit with 2."""
