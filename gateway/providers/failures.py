"""What a provider's failure means for the user, and whether to try again. The rules are those of the makers' SDKs."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from pydantic_core import from_json

from gateway.errors import ProviderFailed
from gateway.providers.scrub import complaint

_CODES = {401: "AUTH_FAILED", 403: "AUTH_FAILED", 404: "MODEL_NOT_FOUND", 429: "RATE_LIMITED"}
_MEANINGS = {
    "REDIRECTED": ("redirected the request", "Redirects are not followed. Set the final URL."),
    "AUTH_FAILED": ("rejected the credential", "Check the key, and that it may use this model."),
    "OUT_OF_CREDIT": ("says that the account has no credit", "Check the account's billing."),
    "MODEL_NOT_FOUND": ("has no such model or endpoint", "Check the model's name, the base URL and the protocol."),
    "RATE_LIMITED": ("is limiting the rate of requests", "Ask again in {when}, or raise the limit there."),
    "UNAVAILABLE": ("is failing or overloaded", "Ask again later, or check the provider's status."),
    "REJECTED_REQUEST": (
        "rejected the request",
        "Check the protocol, and that the model takes tools. If it is small, set its contextWindow or maxOutputTokens.",
    ),
}
#: Errors that arrive inside a stream have a type and no status: Anthropic's, OpenAI's and Bedrock's names for them.
_STREAM_STATUS = {
    r"rate_?limit|throttling": 429,
    r"authentication": 401,
    r"invalid|validation|context_length": 400,
}


class Failure(ProviderFailed):
    """`upstream` is the provider's HTTP status, or 0. `said` is its own text, scrubbed, and `cause` is ours."""

    def __init__(
        self,
        code: str,
        message: str,
        hint: str,
        *,
        upstream: int = 0,
        said: str = "",
        retries: int = 0,
        wait_s: float | None = None,
    ) -> None:
        super().__init__(code, f"{message} It said: {said}" if said else message, hint)
        self.cause, self.upstream, self.said, self.retries, self.wait_s = message, upstream, said, retries, wait_s


def rejection(origin: str, status: int, headers: Mapping[str, str], body: bytes, secrets: list[str]) -> Failure:
    try:
        text = _message(from_json(body))
    except ValueError:
        text = "" if body.lstrip().startswith(b"<") else body.decode(errors="replace")
    wait_s, said = _retry_after(headers), complaint(text, secrets)
    retry = status in (408, 409, 429) or status >= 500
    if status == 402 or re.search(rb"insufficient_quota|credit balance is too low", body):
        code, retry = "OUT_OF_CREDIT", False
    elif 300 <= status < 400:
        code = "REDIRECTED"
    else:
        code = _CODES.get(status) or ("UNAVAILABLE" if retry else "REJECTED_REQUEST")
    cause, hint = _MEANINGS[code]
    hint = hint.format(when=f"{math.ceil(wait_s)} s" if wait_s and wait_s > 1 else "a minute")
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), retry)
    message = f"The provider at {origin} {cause} (HTTP {status})."
    return Failure(f"PROVIDER_{code}", message, hint, upstream=status, said=said, retries=3 * retry, wait_s=wait_s)


def stream_status(error: Any) -> int:
    """The HTTP status that an error inside a stream stands for."""
    fields = error if isinstance(error, dict) else {}
    if isinstance(code := fields.get("code"), int) and 400 <= code < 600:
        return code
    kind = f"{fields.get('type')} {code}"
    return next((status for name, status in _STREAM_STATUS.items() if re.search(name, kind, re.IGNORECASE)), 500)


def cut(origin: str) -> Failure:
    message = f"The stream from {origin} was cut before the reply ended."
    return Failure(
        "PROVIDER_STREAM_CUT", message, "Ask again. If it recurs, look for a proxy that ends long requests.", retries=1
    )


def bad_reply(origin: str) -> Failure:
    message = f"The provider at {origin} answered with something other than its API's reply."
    return Failure(
        "PROVIDER_BAD_REPLY", message, "Check the base URL and the protocol, and that the server can stream."
    )


def _message(body: Any) -> str:
    match body:
        case str(text):
            return text
        case {"error_description": inner} | {"message": inner} | {"Message": inner} | {"error": inner} | [inner, *_]:
            return _message(inner)
    return str(body)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return max(mktime_tz(date) - time.time(), 0) if date else None
    except (ValueError, OverflowError):
        return None
