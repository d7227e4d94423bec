import codecs

import pytest

from postbell.files import decode, read_toml

TEXT = "Grüße, “5 €”"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", [TEXT, "é", "数字 🙂", "plain", ""])
def test_unicode_reads_as_it_was_written_without_a_notice(text, encoding):
    decoded = decode(text.encode(encoding))
    assert (decoded.text, decoded.notice("It")) == (text, None)


@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
def test_a_guess_is_named(bom):
    decoded = decode(bom + TEXT.encode("cp1252"))
    assert decoded.text == TEXT
    assert decoded.notice("a.txt").startswith("a.txt is not Unicode, so it was read as windows-1252.")


def test_a_settings_file_that_is_read_again_and_again_is_mentioned_once(tmp_path, caplog):
    (path := tmp_path / "agent.toml").write_bytes(f'role = "{TEXT}"'.encode("cp1252"))
    assert read_toml(path) == read_toml(path) == {"role": TEXT}
    assert caplog.text.count("read as windows-1252") == 1
