from tests.harness import eventually
from tests.runner.jobs.desk import WAIT


def test_revoking_a_jobs_session_stops_the_job_and_its_note_says_who_did(desk):
    id = desk.start(WAIT, "--stall-after", "0.4")
    process = desk.manifest(id).process
    [session] = (one for one in desk.hub.owner.sessions.list().items if one.run == id)
    desk.hub.human("ann", admin=True).sessions.revoke(session.id)
    eventually(lambda: not process.alive())
    [note] = (note for note in desk.results(id) if "stalled" not in note.subject)
    assert "cancelled" in note.subject and "ann revoked its session" in note.body
    assert desk.manifest(id).status == desk.check(id)["status"] == "cancelled"
