"""The [repo] table of an agent.toml."""

import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from postbell.wire.base import Line
from postbell.wire.errors import Invalid

_NOT_A_BRANCH = re.compile(r"^[-/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|/\.|@\{|(/|\.|\.lock)$|^(postbell(/|$)|HEAD$)")


class RepoConfig(Struct, frozen=True):
    """Once loaded, a `url` on this machine is an absolute path."""

    url: Line
    branch: Line = "main"
    setup: list[str] = field(default_factory=list)
    land: bool = False
    protect: Annotated[list[Line], Meta(max_length=100)] = field(default_factory=list)

    @property
    def folder(self) -> Path | None:
        return Path(self.url) if self.url.startswith("/") else None


def located_url(url: str, start: Path) -> str:
    """As git reads it: with a colon before any slash, it is an address."""
    if url.startswith("file://"):
        url = unquote(url.removeprefix("file://").removeprefix("localhost"))
    elif ":" in url.partition("/")[0]:
        return url
    return os.path.realpath(start / os.path.expanduser(url)).removesuffix("/.git")  # noqa: PTH111


def checked(repo: RepoConfig, folder: Path, *, checks: bool) -> RepoConfig:
    if _NOT_A_BRANCH.search(repo.branch):
        raise Invalid('`repo.branch` must name a branch outside postbell/, like "main".')
    if not checks and (repo.land or repo.protect):
        key = "land" if repo.land else "protect"
        raise Invalid(f"`repo.{key}` is for checkers only. Move it to the agent that reviews this one's work.")
    return replace(repo, url=located_url(repo.url.strip(), folder))
