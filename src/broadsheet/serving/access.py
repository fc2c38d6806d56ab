"""Who may ask for what."""

import hmac
import ipaddress
import time
from collections import OrderedDict
from collections.abc import Mapping
from functools import lru_cache

from broadsheet.serving.problems import Refused
from broadsheet.serving.settings import Settings, is_loopback

PUBLIC = "/v1/public/"
# These hold no data, so they need no key.
_OPEN = {"/", "/docs", "/openapi.json", "/healthz", "/snippet.js"}
_CLIENTS_REMEMBERED = 50_000

Headers = Mapping[bytes, bytes]


class Access:
    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key and settings.api_key.encode()
        self._origins = {origin.encode() for origin in settings.allow_origin}
        self._rate = RateLimit(settings.public_rate)

    def allowed_origin(self, path: str, headers: Headers) -> bytes | None:
        """The other site's page that may read this answer, if any."""
        origin = headers.get(b"origin")
        return origin if path.startswith(PUBLIC) and origin in self._origins else None

    def check(self, method: str, path: str, headers: Headers, client: str) -> None:
        if not self._key:
            _require_local(headers)
        if path.startswith(PUBLIC):
            if not self._origins:
                raise Refused(403, "The public scope is closed. Open it with --allow-origin.")
            if b"origin" in headers and headers[b"origin"] not in self._origins:
                raise Refused(403, "This page's origin was not given to --allow-origin.")
            if method != "OPTIONS":
                self._rate.take(client)
        elif method in ("GET", "HEAD") and (path in _OPEN or path.startswith("/static/")):
            return
        elif self._key:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            given = given.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
            if not hmac.compare_digest(given, self._key):
                raise Refused(401, "Send the API key, as in Authorization: Bearer KEY.")
        else:
            own = b"http://" + headers.get(b"host", b"")
            site = headers.get(b"sec-fetch-site", b"none")
            if headers.get(b"origin", own) != own or site not in (b"none", b"same-origin"):
                raise Refused(403, "Pages on other sites may use only the public scope.")


def _require_local(headers: Headers) -> None:
    """Another site's name can be pointed at this machine, and a proxy lets the world in."""
    proxied = b"x-forwarded-for" in headers or b"forwarded" in headers or b"x-real-ip" in headers
    if proxied or not _names_loopback(headers.get(b"host", b"localhost")[:300]):
        raise Refused(
            403,
            "Without an API key this server answers only at localhost, and not through a proxy. "
            "Set BROADSHEET_API_KEY.",
        )


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    name, colon, port = host.decode("latin-1").rpartition(":")
    return is_loopback((name if colon and port.isdigit() else name + colon + port).strip("[]"))


class RateLimit:
    """A bucket per client that holds one minute's requests."""

    def __init__(self, per_minute: int) -> None:
        self._most = per_minute
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, client: str, now: float | None = None) -> None:
        now, client = time.monotonic() if now is None else now, _network(client)
        left, then = self._buckets.pop(client, (self._most, now))
        left = min(self._most, left + (now - then) * self._most / 60)
        self._buckets[client] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _CLIENTS_REMEMBERED:
            self._buckets.popitem(last=False)
        if left < 1:
            raise Refused(429, f"Over {self._most} requests a minute. Slow down.")


def _network(client: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        address = ipaddress.IPv6Address(client)
    except ValueError:
        return client
    return str(address.ipv4_mapped or int(address) >> 64)
