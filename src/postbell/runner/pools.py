"""pools.toml, beside the agents' folders: a table for each pool."""

from pathlib import Path

from postbell.files import read_toml
from postbell.wire.base import parse
from postbell.wire.errors import Invalid
from postbell.wire.runner_protocol import PoolSpec

POOLS_FILE = "pools.toml"


def read_pools(path: Path) -> list[PoolSpec]:
    pools = []
    for name, written in read_toml(path).items():
        table = written if isinstance(written, dict) else {"members": written}
        try:
            pools.append(parse(PoolSpec, {key.lower(): value for key, value in table.items()} | {"name": name}))
        except Invalid as mistake:
            raise Invalid(f"{path}, [{name}]: {mistake.detail}", "bad_config") from None
    return pools
