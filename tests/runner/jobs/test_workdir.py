from postbell.workspace.presence import KnownFolders


def test_no_job_starts_in_a_workspace_that_is_now_an_empty_mount_point(desk):
    assert desk.cli("start", "--", "true").code == 0
    KnownFolders(desk.hub.home).note(desk.workdir)
    refusal = desk.cli("start", "--", "true")
    assert (refusal.code, f"{desk.workdir} is empty" in refusal.err) == (2, True)
    assert len(desk.main.jobs.list().items) == 1
