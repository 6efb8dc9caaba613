"""The one error that users see."""


class WsodError(Exception):
    """A problem that the user can mend. Its message, shown without a traceback, names the cause and the remedy."""


class NotConvertible(WsodError):
    """A network has no ONNX form that gives its results."""
