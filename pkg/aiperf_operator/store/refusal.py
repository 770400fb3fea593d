"""Why the store turns a request down."""


class Refused(Exception):
    """The request is at fault, and repeating it cannot help."""


class OverLimit(Refused): ...
