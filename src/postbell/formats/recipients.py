"""Recipients that a file gives by something other than a member's name: `all`, or a display name."""

import difflib
import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from postbell.formats import words
from postbell.formats.entry import Entry, scope_of

_EVERYONE = re.compile(r"\*|(?:all|any|every)(?:one|body| ?agents?| hands| members)?|(?:the |whole )?team|broadcast")


def readdressed(entry: Entry, default: Sequence[str], members: Collection[str] | None) -> tuple[Entry, list[str]]:
    """The entry with such recipients replaced, and a sentence about each. `members` is None where they are unknown.

    `default` is whom the file was handed to. Any other name that is no member's stays, to be refused.
    """
    to: list[str] = []
    told: list[str] = []
    scope, details = "", entry.details
    for name in entry.to:
        meant = [name] if name in (members or default) else _called(name, members or default)
        if not meant and default and _is_for_default(name, default, members):
            meant, scope = [*default], f".{scope_of(default)}"
        if meant and meant != [name]:
            told.append(f"It is addressed to {name!r}, so it goes to {', '.join(meant)}.")
            details += (("Addressed to", name),)
        to += meant or [name]
    return (
        replace(entry, to=tuple(dict.fromkeys(to)), key=entry.key + scope, details=details) if told else entry
    ), told


def needs_members(entry: Entry) -> bool:
    """Whether `readdressed` can do more for this entry if it knows the members."""
    return any(is_everyone(name) or len(_parts(name)) > 1 for name in entry.to)


def is_everyone(name: str) -> bool:
    return _EVERYONE.fullmatch(name) is not None


def _called(name: str, members: Collection[str]) -> list[str]:
    """The one member that `Bob Senior` or `Builder (bob)` stands for."""
    if len(parts := _parts(name)) < 2:
        return []
    spelled = [member for member in members if words.squeeze(member) == words.squeeze(name)]
    mentioned = [part for part in dict.fromkeys(parts) if part in members]
    found = spelled or mentioned
    return found if len(found) == 1 else []


def _is_for_default(name: str, default: Sequence[str], members: Collection[str] | None) -> bool:
    if is_everyone(name):
        return True
    if members is None or len(parts := _parts(name)) < 2:
        return False
    others = [member for member in members if member not in default]
    return not any(difflib.get_close_matches(part, others, 1, 0.75) for part in (name, *parts))


def _parts(name: str) -> list[str]:
    return re.findall(r"\w[\w.@'’-]*", name)
