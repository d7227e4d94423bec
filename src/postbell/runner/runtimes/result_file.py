"""What a command may write to the file named by POSTBELL_RESULT: what it spent, and when to try again."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from postbell.files import read_text
from postbell.runner.runtimes.base import Result
from postbell.wire.base import Count, clip, storable
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from postbell.workspace.config.tables import Dollars

_MAX_BYTES = 65_536
_FIELDS: dict[str, tuple[Any, str]] = {
    "retry_at": (Annotated[datetime, Meta(tz=True)], "an RFC 3339 time, like 2027-01-15T09:00:00Z"),
    "cost_usd": (Dollars, "a number from 0"),
    "input_tokens": (Count, "a whole number from 0"),
    "output_tokens": (Count, "a whole number from 0"),
}


def read_result(path: Path) -> Result:
    """A mistake becomes the run's note, and costs neither the run nor the other fields."""
    if not path.exists():
        return Result()
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError
        written = msgspec.json.decode(read_text(path).strip() or "{}", type=dict[str, Any])
    except (OSError, ValueError, RecursionError, Invalid):
        return Result(note="POSTBELL_RESULT was ignored: write one JSON object to it, of at most 64 KiB.")
    values, mistakes = {}, []
    for key, value in written.items():
        if key not in _FIELDS:
            mistakes.append(f"`{storable(clip(key, 40))}` is not one of {', '.join(_FIELDS)}")
        elif value is not None:
            try:
                values[key] = msgspec.convert(value, _FIELDS[key][0], strict=False)
            except msgspec.ValidationError:
                mistakes.append(f"`{key}` must be {_FIELDS[key][1]}")
    note = f"Part of POSTBELL_RESULT was ignored: {'; '.join(mistakes[:4])}." if mistakes else None
    return Result(retry_at=values.pop("retry_at", None), usage=Usage(**values), note=note)
