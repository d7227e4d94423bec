"""The style sheets, scripts and icons that ship with the console."""

import functools
import hashlib
from pathlib import Path

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}


@functools.cache
def static_files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in MEDIA_TYPES}


@functools.cache
def static_url(name: str) -> str:
    """The address changes with the content, so a browser may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(static_files()[name]).hexdigest()[:10]}"
