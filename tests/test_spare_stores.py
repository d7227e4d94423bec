from tests.spare_stores import SpareStore


def test_no_test_inherits_the_rows_or_the_schema_of_another(postgres, make_hub, tmp_path):
    spare, lent = SpareStore(postgres), []
    for sql in ("SELECT 1", "DROP TRIGGER audit_append_only ON audit_events", "ANALYZE", "SELECT 1"):
        with spare.lent() as url:
            hub = make_hub(tmp_path / str(len(lent)), database=url)
            assert not hub.owner.messages().items
            hub.owner.send("owner", "Left behind")
            hub.stop()
            postgres.execute(sql, url.rpartition("/")[2])
        lent.append(url)
    assert lent[0] == lent[1] and len({*lent}) == 3
