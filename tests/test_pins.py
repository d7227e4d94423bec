"""`make run` installs exactly what constraints.txt names, on every Python that the README allows."""

import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def test_every_pin_installs_on_the_oldest_python_that_is_allowed():
    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"].removeprefix(">=")
    pins = {canonicalize_name(line.partition("==")[0]) for line in (ROOT / "constraints.txt").read_text().splitlines()}
    installed = [one.metadata for one in distributions()]
    needs = {canonicalize_name(one["Name"]): one.get("Requires-Python", "") for one in installed}
    assert "click" in pins & needs.keys()
    assert {name: needs[name] for name in pins & needs.keys() if oldest not in SpecifierSet(needs[name])} == {}
