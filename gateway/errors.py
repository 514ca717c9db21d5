"""Failures that a user can act on. Each has a stable code, a cause and a next step."""


class GatewayError(Exception):
    """`message` names the cause and `hint` the next step. Neither may hold a secret."""

    status = 500

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint

    @property
    def for_agent(self) -> str:
        """As the reply of a tool that failed."""
        return f"{self.code}: {self.message} {self.hint}".strip()


class BadInput(GatewayError):
    status = 400


class Unauthorized(GatewayError):
    status = 401


class Forbidden(GatewayError):
    status = 403


class NotFound(GatewayError):
    status = 404


class Conflict(GatewayError):
    status = 409


class TooLarge(GatewayError):
    status = 413


class OverLimit(GatewayError):
    status = 429


class ProviderFailed(GatewayError):
    status = 502


class Unavailable(GatewayError):
    """A sandbox, the store or another part of the gateway's own machinery failed."""

    status = 503


def internal() -> GatewayError:
    hint = "Its log has a `fault` line that says where. Please report that line."
    return GatewayError("INTERNAL_ERROR", "The gateway failed unexpectedly.", hint)


def trace_too_large(limit: int) -> TooLarge:
    hint = "Record a shorter trace, gzip it, or raise limits.upload_bytes or SMARTPERFETTO_TRACE_UPLOAD_MAX_BYTES."
    return TooLarge("TRACE_TOO_LARGE", f"The trace is over the limit of {limit:,} bytes.", hint)
