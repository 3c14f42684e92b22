"""Which proxy a request goes through, by the rules that Go programs such as kubectl follow."""

import ipaddress
from collections.abc import Mapping

from yarl import URL


def parse_proxy(text: str, source: str) -> URL:
    """Raises ValueError, whose message names `source` but not `text`, which may hold a password."""
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if not url.host:
        raise ValueError(f"{source} is not a URL")
    if url.scheme not in ("http", "https"):
        raise ValueError(f"{source} is a {url.scheme} proxy, and podfit supports only http and https proxies")
    return url


def proxy_for(url: URL, environment: Mapping[str, str]) -> URL | None:
    """Raises ValueError if the proxy that applies cannot be used."""

    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    name, host = f"{url.scheme.upper()}_PROXY", (url.raw_host or "").lower()
    exempt = ["127.0.0.0/8", "::1", *variable("NO_PROXY").lower().split(",")]
    if not variable(name) or host == "localhost" or any(_covers(e.strip(), host, url.port) for e in exempt):
        return None
    return parse_proxy(variable(name), name)


def _covers(entry: str, host: str, port: int | None) -> bool:
    """An entry is `*`, a range, or an address or domain with an optional port."""
    if entry == "*":
        return True
    entry = entry.removesuffix(f":{port}").strip("[]")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*")
        return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
