"""The hub's settings: HOME/postbell.toml, overridden by POSTBELL_ variables."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from postbell.files import read_toml
from postbell.hub.core import cadence
from postbell.wire.base import DAY, Count, Seconds, fold_name, parse
from postbell.wire.errors import Invalid

Amount = Annotated[float, Meta(ge=0, le=1e9)]


class Settings(Struct, frozen=True, kw_only=True):
    database: str | None = None  #: `sqlite:///PATH` or `postgresql://…`; by default, `HOME/postbell.db`.
    audit_key: str | None = None  #: The key itself, 32 characters or more; by default, that in `HOME/audit.key`.
    public_url: str | None = None  #: The hub's address behind a proxy, for the console and MCP. It has no path.
    rate_limit: Amount = 100  #: Writes a second for each session; 0 is off.

    sweep_secs: Seconds = 1  #: How often deadlines are looked at.
    ring_backoff_secs: Seconds = 30  #: The first gap between unanswered rings, or rests with no stated end; it doubles.
    ring_backoff_max_secs: Seconds = 900  #: The longest such gap.
    claim_lease_secs: Seconds = 900  #: The lease of a claim that names none.
    run_lease_secs: Seconds = 30  #: How long a silent run is believed to be alive.
    job_lease_secs: Seconds = 120  #: How long a silent job is believed to be alive.
    due_after_secs: Seconds = DAY  #: The time allowed for a message that names no `due`.

    escalate_after_secs: Seconds = 1800  #: How long mail may stay pending before it escalates.
    blocked_after_secs: Seconds = 4 * 3600  #: How long work may stay blocked or held before it escalates.
    timezone: str = "UTC"  #: For quiet hours, daily cost, and schedules and heartbeats that name no zone.
    quiet_hours: str | None = None  #: When escalation waits, like `22:00-07:00`.
    quiet_escalate_after_secs: Seconds = 8 * 3600  #: The longest that escalation waits in quiet hours.

    max_parallel_runs: Count = 8  #: The most runs that one runner has going at once; 0 is off.
    max_runs_per_hour: Count = 60  #: More main runs in an hour open an agent's breaker; 0 is off.
    max_idle_runs: Count = 3  #: Runs in a row without progress that set a task aside or open a breaker; 0 is off.
    max_send_backs: Count = 3  #: A task that its reviewers have sent back this often fails.
    max_chain: Count = 40  #: A longer chain of mail between agents opens the breaker; 0 is off.
    max_daily_cost_usd: Amount = 0  #: This much reported cost since midnight opens the breaker; 0 is off.
    keep_days: Amount = 0  #: Mail that has been closed for longer is [erased](../how-to/erase.md); 0 is off.

    notify_urls: list[str] = field(default_factory=list)  #: The team's channels, as Apprise URLs.
    notify_people: dict[str, list[str]] = field(default_factory=dict)  #: Each person's own channels, by name.
    channels: dict[str, str] = field(default_factory=dict)  #: Outside chats for jobs: Apprise URLs, by name.
    digest_at: str | None = None  #: When each person's channels get the daily digest, like `07:30`, in `timezone`.
    dead_man_url: str | None = None  #: An address that the hub keeps requesting while it is healthy.
    dead_man_secs: Seconds = 60  #: The time between those requests.
    drive_url: str = "https://www.googleapis.com/"  #: Where a Drive bridge calls; set it for a proxy.


# Read by the job supervisor, which shares the file.
_JOB_KEYS = ("job_min_memory_mb", "job_stall_secs", "job_snapshot_secs", "job_kill_grace_secs", "job_keep_days")


def load_settings(home: Path, environ: Mapping[str, str]) -> Settings:
    path = home / "postbell.toml"
    written = {key.lower().replace("-", "_"): value for key, value in read_toml(path).items()} if path.exists() else {}
    values: dict[str, Any] = {}
    for key, value in written.items():
        if key in Settings.__struct_fields__:
            values[key] = _checked(key, value, str(path))
        elif key not in _JOB_KEYS:
            near = difflib.get_close_matches(key, [*Settings.__struct_fields__, *_JOB_KEYS], n=1)
            advice = f"Did you mean `{near[0]}`?" if near else "Remove it; docs/reference/settings.md lists them all."
            raise Invalid(f"{path} has an unknown setting, `{key}`. {advice}", "bad_config")
    for key in Settings.__struct_fields__:
        if text := environ.get(variable := f"POSTBELL_{key.upper()}", "").strip():
            values[key] = _checked(key, _from_text(key, text, variable), variable)
    values["notify_people"] = {fold_name(name): urls for name, urls in values.get("notify_people", {}).items()}
    return parse(Settings, values, strict=False)


def _from_text(key: str, text: str, variable: str) -> object:
    if key in ("notify_people", "channels") or (key == "notify_urls" and text.startswith("[")):
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            raise Invalid(f'{variable} must be JSON, such as {{"name": "URL"}}.', "bad_config") from None
    return text


def _checked(key: str, value: Any, source: str) -> Any:
    if key == "notify_urls" and isinstance(value, str):
        value = value.split()
    if key == "notify_people" and isinstance(value, dict):
        value = {name: urls.split() if isinstance(urls, str) else urls for name, urls in value.items()}
    try:
        parse(Settings, {key: value}, strict=False)
        if key == "timezone":
            cadence.zone(value)
        if key == "digest_at":
            cadence.daily(value)
        if key == "quiet_hours":
            cadence.Hours.parse(value, "UTC")
        if key in ("dead_man_url", "public_url", "drive_url") and not value.startswith(("http://", "https://")):
            raise Invalid(f"`{key}` must start with http:// or https://.")
    except Invalid as error:
        raise Invalid(f"{source}: {error.detail}", "bad_config") from None
    return value
