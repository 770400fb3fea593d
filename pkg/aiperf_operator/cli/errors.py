"""How a command ends: its exit code, and one message for whatever went wrong."""

from enum import IntEnum


class ExitCode(IntEnum):
    PASSED = 0
    # 1 is also what a crash gives, so it must never mean a verdict on the server under test.
    FAILED = 1
    INVALID = 2  # the spec or the command line
    MISSED = 3  # a threshold, or a regression
    INCONCLUSIVE = 4
    CANCELLED = 5


class CommandError(Exception):
    """Its text names the cause, and is all that the user sees."""

    def __init__(self, message: str, code: ExitCode = ExitCode.FAILED) -> None:
        super().__init__(message)
        self.code = code


def explain(error: Exception) -> CommandError | None:
    """None for an error that nobody foresaw: that is a bug, and deserves its traceback."""
    from aiperf_operator.api.errors import SpecError
    from controller_runtime import errors

    match error:
        case CommandError():
            return error
        case SpecError() | errors.Invalid() | errors.BadRequest() | errors.TooLarge():
            return CommandError(str(error), ExitCode.INVALID)
        case errors.Unauthorized():
            return CommandError("the cluster does not accept your credentials; log in again")
        case errors.NotFound() if not error.status.get("details"):
            return CommandError("the cluster does not know this kind; is aiperf-operator installed?")
        case errors.TransportError():
            return CommandError(f"cannot reach the cluster: {error}")
        case errors.KubernetesError():
            return CommandError(str(error))
        case BrokenPipeError():
            return None  # Click ends quietly, as `| head` expects
        case OSError(filename=str(name), strerror=str(cause)):
            return CommandError(f"{name}: {cause}")
        case OSError():
            return CommandError(str(error))
    return None
