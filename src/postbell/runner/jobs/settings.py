"""The settings that belong to the machine that runs jobs."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from postbell.files import default_home, read_toml
from postbell.wire.errors import Invalid


class Settings(Struct, frozen=True):
    min_memory_mb: float = 1536  #: The least available memory with which a coding agent is started.
    stall_secs: float = 600  #: The silence that counts as a stall; 0 is off.
    snapshot_secs: float = 60  #: The time between memory snapshots in a job's log; 0 is off.
    kill_grace_secs: float = 5  #: The time between TERM and KILL.
    keep_days: float = 7  #: How long an ended job's files are kept.


def find_jobs_dir() -> Path:
    chosen = os.environ.get("POSTBELL_JOBS_DIR")
    return Path(chosen).expanduser().absolute() if chosen else default_home() / "jobs"


def home_file(jobs_dir: Path, name: str) -> Path | None:
    """A run is told where its jobs live but not where the home is, so look beside them first."""
    return next((home / name for home in (jobs_dir.parent, default_home()) if os.access(home / name, os.R_OK)), None)


def load_settings(jobs_dir: Path, env: Mapping[str, str] = os.environ) -> Settings:
    """Each field is `job_<field>` in postbell.toml, unless POSTBELL_JOB_<FIELD> is set."""
    path = home_file(jobs_dir, "postbell.toml")
    written = {key.lower().replace("-", "_"): value for key, value in read_toml(path).items()} if path else {}
    values = {}
    for field in Settings.__struct_fields__:
        key, variable = f"job_{field}", f"POSTBELL_JOB_{field.upper()}"
        if given := env.get(variable):
            values[field] = _amount(given, variable)
        elif key in written:
            values[field] = _amount(written[key], f"`{key}` in {path}")
    return Settings(**values)


def _amount(given: object, source: str) -> float:
    try:
        amount = float(str(given))
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= 1e9:
        raise Invalid(f"{source} is {given!r}. Set it to a plain number from 0 to 1000000000.", "bad_config")
    return amount
