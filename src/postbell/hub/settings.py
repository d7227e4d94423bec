"""The hub's settings: HOME/postbell.toml, overridden by POSTBELL_ variables."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from postbell.files import read_toml
from postbell.hub import cadence
from postbell.wire.base import DAY, Count, Seconds, fold_name, parse
from postbell.wire.errors import Invalid

Amount = Annotated[float, Meta(ge=0, le=1e9)]


class Settings(Struct, frozen=True, kw_only=True):
    database: str | None = None
    audit_key: str | None = None
    public_url: str | None = None
    rate_limit: Amount = 100

    sweep_secs: Seconds = 1
    ring_backoff_secs: Seconds = 30
    ring_backoff_max_secs: Seconds = 900
    claim_lease_secs: Seconds = 900
    run_lease_secs: Seconds = 30
    job_lease_secs: Seconds = 120
    due_after_secs: Seconds = DAY

    escalate_after_secs: Seconds = 1800
    blocked_after_secs: Seconds = 4 * 3600
    timezone: str = "UTC"
    quiet_hours: str | None = None
    quiet_escalate_after_secs: Seconds = 8 * 3600

    max_runs_per_hour: Count = 60
    max_idle_runs: Count = 3
    max_chain: Count = 40
    max_daily_cost_usd: Amount = 0

    notify_urls: list[str] = field(default_factory=list)
    notify_people: dict[str, list[str]] = field(default_factory=dict)
    channels: dict[str, str] = field(default_factory=dict)
    dead_man_url: str | None = None
    dead_man_secs: Seconds = 60
    drive_url: str = "https://www.googleapis.com/"

    def urls_for(self, person: str | None) -> list[str]:
        """A person's own addresses, else the team's. What is for nobody in particular also goes to the owner's."""
        if person is None:
            return self.notify_urls or self.notify_people.get("owner", [])
        return self.notify_people.get(person) or self.notify_urls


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
            advice = f"Did you mean `{near[0]}`?" if near else "Remove it; docs/settings.md lists them all."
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
        if key == "quiet_hours":
            cadence.Hours.parse(value, "UTC")
        if key in ("dead_man_url", "public_url", "drive_url") and not value.startswith(("http://", "https://")):
            raise Invalid(f"`{key}` must start with http:// or https://.")
    except Invalid as error:
        raise Invalid(f"{source}: {error.detail}", "bad_config") from None
    return value
