import pytest

from tests.runner.repos.shop import Shop


@pytest.fixture
def shop(hub, make_team, tmp_path):
    shop = Shop(make_team(hub), tmp_path / "shop")
    shop.coder()
    shop.checker()
    return shop
