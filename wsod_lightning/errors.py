"""The one error that users see."""


class WsodError(Exception):
    """A problem that the user can mend. The message names the cause and the remedy, and is shown without a traceback."""
