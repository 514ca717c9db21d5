"""Provider URLs as people paste them, and which addresses count as public."""

import re
from ipaddress import IPv6Address, ip_address, ip_network

from gateway.errors import BadInput

# Stricter than any URL parser, so that no two of them can disagree about the host.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_][a-z0-9_.-]{0,252}|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>(?:/[\w.~%:@+=,-]*)*)",
    re.IGNORECASE | re.ASCII,
)
_ENDPOINT = re.compile(r"/(messages|responses|chat/completions)$")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_AZURE_HOST = ip_address("168.63.129.16")  # Numbered like a public address, but served by a VM's own host.


def split(url: str) -> tuple[str, str]:
    """The origin, in the one spelling that policies and pins use, and the path without a trailing slash."""
    found = _URL.fullmatch(url.strip())
    if not found or not 0 < int(found["port"] or 1) < 65536 or not _well_formed(found["host"]):
        hint = "Write it as https://host[:port][/path], with no user name, key or query in it."
        raise BadInput("INVALID_PROVIDER_URL", "The provider's URL is not a plain HTTP or HTTPS address.", hint)
    scheme, port = found["scheme"].lower(), int(found["port"] or 0)
    suffix = "" if port in (0, {"http": 80, "https": 443}[scheme]) else f":{port}"
    return f"{scheme}://{found['host'].lower()}{suffix}", found["path"].rstrip("/")


def api_root(url: str, protocol: str) -> str:
    """What goes before `/messages`, `/responses` or `/chat/completions`. A whole endpoint is taken at its word."""
    origin, path = split(url)
    if _ENDPOINT.search(path):
        return origin + _ENDPOINT.sub("", path)
    # Anthropic's clients always add the version. OpenAI's take it from the URL, where it may stand anywhere.
    versioned = path.endswith("/v1") if protocol == "messages" else re.search(r"/v\d", path)
    return origin + path + ("" if versioned else "/v1")


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = ip_address(ip.packed[12:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and ip != _AZURE_HOST


def _well_formed(host: str) -> bool:
    try:
        if host.startswith("[") or re.fullmatch(r"[0-9.]+", host):
            ip_address(host.strip("[]"))
        else:
            host.encode().decode("idna").encode("idna")
    except ValueError:
        return False
    return True
