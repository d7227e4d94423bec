import pytest

from postbell.server.console import prose

SWELLING = {
    "a long address used often": "[a]: http://example.com/" + "a" * 14000 + "\n\n" + "[a] " * 3700,
    "a long title used often": f"[a]: http://example.com/ '{'a' * 14000}'\n\n" + "![a] " * 3000,
    "an address that grows when escaped": "[a]: http://example.com/" + "&" * 100 + "\n\n" + "[a] " * 500,
    "tables of short rows": ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n") * 19,
}


@pytest.mark.parametrize("kind", SWELLING)
def test_text_that_would_swell_is_shown_as_it_was_written(kind):
    assert prose.markdown(SWELLING[kind]).striptags() == " ".join(SWELLING[kind].split())


@pytest.mark.parametrize("unit", ["a", '"', ">", "-", "#\n", "1. ", ">-\n\n", "||\n|-|\n\n", "`a`", "<a@b.c>", "\0"])
def test_rendered_text_stays_under_forty_times_its_source(unit):
    for text in (unit, unit * 3, unit * 200):
        assert len(prose.markdown(text).encode()) < 40 * len(text)


def test_ordinary_tables_and_references_are_rendered():
    html = prose.markdown("|a|b|c|\n|-|-|-|\n" + "|1|2|[x]|\n" * 60 + "|3|\n\n[x]: https://example.com/report")
    assert (html.count("<td>"), html.count('href="https://example.com/report"')) == (183, 60)
