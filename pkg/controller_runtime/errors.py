"""What a call to the apiserver can raise."""

from typing import Any

_BY_CODE: dict[int, type["ApiError"]] = {}


class KubernetesError(Exception):
    """Any failure to get what was asked from the apiserver."""


class ConfigError(KubernetesError):
    """No usable kubeconfig or service account."""


class TransportError(KubernetesError):
    """No reply arrived. A write may have been applied all the same."""


class ApiError(KubernetesError):
    """The apiserver refused; `status` is its `Status` object."""

    def __init__(self, status: dict[str, Any]) -> None:
        super().__init__(status.get("message", ""))
        self.status = status
        self.code: int = status["code"]

    def __init_subclass__(cls, code: int = 0) -> None:
        _BY_CODE.setdefault(code, cls)


class BadRequest(ApiError, code=400): ...


class Unauthorized(ApiError, code=401): ...


class Forbidden(ApiError, code=403): ...


class NotFound(ApiError, code=404): ...


class Conflict(ApiError, code=409):
    """The object changed since it was read, or is another object of the same name."""


class AlreadyExists(ApiError): ...


class Gone(ApiError, code=410):
    """The resourceVersion is too old to resume from."""


class TooLarge(ApiError, code=413): ...


class Invalid(ApiError, code=422): ...


class TooManyRequests(ApiError, code=429): ...


class WebhookUnavailable(ApiError):
    """An admission webhook that must approve the write did not answer."""


def error_for(status: dict[str, Any]) -> ApiError:
    if status.get("reason") == "AlreadyExists":
        return AlreadyExists(status)
    if status["code"] == 500 and "failed calling webhook" in status.get("message", ""):
        return WebhookUnavailable(status)
    return _BY_CODE.get(status["code"], ApiError)(status)


class TerminalError(Exception):
    """Raised by a reconciler when trying again cannot help. It is logged and counted, not retried."""
