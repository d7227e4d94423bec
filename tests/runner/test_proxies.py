from postbell.runner.proxies import exempting
from tests.runner.bench import shell


def test_the_hub_is_exempt_from_a_proxy_that_stays_for_the_rest(turn, monkeypatch, closed_url):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("HTTP_PROXY", closed_url)
    monkeypatch.setenv("NO_PROXY", "wiki.example")
    said = turn(shell("echo $NO_PROXY $no_proxy $HTTP_PROXY")).last_text
    assert said.split() == ["wiki.example,127.0.0.1", "wiki.example,127.0.0.1", closed_url]


def test_both_spellings_are_merged_and_a_star_stays_alone():
    assert exempting("http://[::1]:8750", {"NO_PROXY": "a, b", "no_proxy": "b,c"})["no_proxy"] == "a,b,c,::1"
    assert exempting("http://hub", {"no_proxy": "*"}) == {"NO_PROXY": "*", "no_proxy": "*"}
