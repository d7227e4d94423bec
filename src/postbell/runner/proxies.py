"""Keeping a run's calls to the hub, and so its token, away from an office's proxy."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

_EXEMPTIONS = ("NO_PROXY", "no_proxy")


def names_a_proxy(env: Mapping[str, str]) -> bool:
    return any(value and name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name, value in env.items())


def exempting(hub_url: str, env: Mapping[str, str]) -> dict[str, str]:
    """The runner itself reaches the hub directly. Programs differ in which spelling they read, so both hold all."""
    hosts = [host for name in _EXEMPTIONS for host in re.split(r"[\s,]+", env.get(name, "")) if host]
    # To most programs a * means every host only when it stands alone.
    hosts = ["*"] if "*" in hosts else [*hosts, urlsplit(hub_url).hostname or ""]
    return dict.fromkeys(_EXEMPTIONS, ",".join(dict.fromkeys(hosts)))
