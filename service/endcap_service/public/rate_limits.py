"""How much one session, and one address, may ask of a worker in a minute."""

import math
import time
from collections import Counter
from functools import lru_cache
from ipaddress import IPv6Address, IPv6Network, ip_address

from endcap_service.problems import HTTPError

WINDOW_SECONDS = 60
NEW_SESSION_COST = 20  # sessions are free to make, and each has its own say in what is trending
SUBSCRIBER_PREFIX = 64  # bits; one subscriber has every IPv6 address that shares them


class RateLimits:
    """Counts start again with each window, so they take memory only for one minute's visitors."""

    def __init__(self, session_rate: int, address_rate: int) -> None:
        self._session_rate = session_rate
        self._address_rate = address_rate
        self._sessions: Counter[str] = Counter()
        self._addresses: Counter[str] = Counter()
        self._window_end = -math.inf

    def charge_address(self, address: str, cost: int) -> None:
        self._charge(self._addresses, subscriber_of(address), cost, self._address_rate, "address")

    def charge_session(self, session_id: str, address: str, cost: int) -> None:
        if session_id not in self._sessions:
            self.charge_address(address, NEW_SESSION_COST)
        self._charge(self._sessions, session_id, cost, self._session_rate, "session")

    def _charge(self, spent: Counter[str], payer: str, cost: int, rate: int, what: str) -> None:
        now = time.monotonic()
        if now >= self._window_end:
            self._window_end = now + WINDOW_SECONDS
            self._sessions.clear()
            self._addresses.clear()
        if spent[payer] + cost > rate:
            headers = {"retry-after": str(math.ceil(self._window_end - now))}
            raise HTTPError(429, f"This {what} has made too many calls this minute.", headers)
        spent[payer] += cost


@lru_cache(4096)
def subscriber_of(address: str) -> str:
    try:
        parsed = ip_address(address)
    except ValueError:  # a proxy may forward a name, or "unknown"
        return address
    if not isinstance(parsed, IPv6Address):
        return address
    return str(parsed.ipv4_mapped or IPv6Network((int(parsed), SUBSCRIBER_PREFIX), strict=False))
