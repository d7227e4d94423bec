"""Retries, summaries and outside chats: who is told what."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from postbell.wire.jobs import EndJob, RenewJob
from tests.harness import eventually
from tests.runner.jobs.desk import WAIT


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.posts if status == 200 else self.server.refused).append({**post, "room": self.path})
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def chat():
    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        server.status, server.posts, server.refused = 200, [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(make_hub, chat):
    return make_hub(channels={"team": f"json://127.0.0.1:{chat.server_port}/{{target}}"})


def ended(desk, **routing):
    started = desk.register(**routing)
    desk.hub.client(started.token).jobs.end(started.id, EndJob("failed", exit_code=2, output="ld: no libz"))
    return started.id


def test_a_retry_first_tells_the_requester_what_failed_and_why_with_both_ids(desk):
    task = desk.hub.owner.send("li", "Ship it").id
    old = desk.start(f"[ -e mirror ] || exit 4; {WAIT}", "--reply-to", task)
    desk.results(old)
    assert [job.id for job in desk.main.jobs.list().items] == [old]
    assert desk.cli("retry", old, "--reason", " ").code == 2
    assert "There is no job" in desk.cli("retry", "job-mistyped", "--reason", "Again").err

    (desk.workdir / "mirror").touch()
    new = desk.cli("retry", old, "--reason", "The mirror is back", "--json").json["id"]
    [told] = [desk.hub.owner.show(item.id) for item in desk.hub.owner.inbox().items]
    assert all(fact in told.body for fact in (old, new, "exit code 4", "The mirror is back"))
    assert desk.cli("retry", new, "--reason", "Impatient").code == 5

    desk.release()
    desk.results(new)
    assert desk.check(new).items() >= {"status": "completed", "retry_of": old, "message": task}.items()


def test_a_heartbeat_reads_a_pending_summary_and_its_summary_leaves_the_result_open(desk, monkeypatch):
    id = ended(desk)

    def beat(*words):
        return desk.cli(*words, session=desk.heartbeat)

    [pending] = beat("list", "--summary-state", "pending", "--json").json["items"]
    assert (pending["id"], pending["exit_code"], pending["output_tail"]) == (id, 2, "ld: no libz")
    assert (
        beat("summary", id, "--message", "zlib is missing", "--dry-run").out == "Would send to li:\nzlib is missing\n"
    )
    assert desk.main.jobs.show(id).summary_state == "pending"

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfzlib is missing\r\n")))
    assert beat("summary", id, "-").code == 0
    assert desk.main.jobs.show(id).summary_text == "zlib is missing"
    assert beat("list", "--summary-state", "pending", "--json").json["items"] == []
    assert desk.hub.delivery(pending["result"]).state == "pending"


def test_each_refusal_of_a_summary_has_its_documented_exit_code(desk):
    id, running = ended(desk), desk.register().id
    (desk.workdir / "summary.md").write_text("zlib is missing")
    assert desk.cli("summary", id).code == desk.cli("summary", id, "--message", " ").code == 2
    assert desk.cli("summary", id, "--message", "Mine", session=desk.hub.agent("harvey")).code == 3
    assert desk.cli("summary", "job-unknown", "--message", "Who?").code == 4
    assert desk.cli("summary", running, "--message", "Early").code == 5
    assert [desk.cli("summary", id, "--message-file", "summary.md").code for _ in range(2)] == [0, 5]


def test_an_outside_chat_hears_the_start_a_milestone_one_stall_and_the_end(desk, chat):
    id = desk.start(WAIT, "--channel", "team", "--target", "builds", "--summary", "Nightly")
    assert desk.cli("progress", id, "Half way").code == 0
    as_job = desk.hub.client(json.loads(desk.folder(id).ticket.read_text())["token"])
    for stalled in (True, False, True):
        as_job.jobs.renew(id, RenewJob(stalled=stalled))
    desk.release()
    eventually(lambda: len(chat.posts) >= 4)
    news = ["started", "progress", "has stalled", "completed"]
    assert [(post["room"], post["title"]) for post in chat.posts] == [
        ("/builds", f"Job {id} {word}: Nightly") for word in news
    ]


def test_a_summary_that_the_chat_refuses_stays_queued_and_arrives_later(desk, chat):
    chat.status = 500
    id = ended(desk, channel="team", target="builds")
    assert desk.cli("summary", id, "--message", "zlib is missing", session=desk.heartbeat).code == 0
    eventually(lambda: chat.refused)
    assert desk.main.jobs.show(id).summary_state == "queued"

    chat.status = 200
    eventually(lambda: desk.hub.advance(30) or desk.main.jobs.show(id).summary_state == "delivered", pause=0.2)
    assert "zlib is missing" in [post["message"].splitlines()[0] for post in chat.posts]


def test_no_key_of_a_jobs_environment_reaches_its_log_its_note_or_the_chat(desk, chat, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "open-sesame-hush")
    script = f"env | grep -e SHOP -e _TOKEN; printf open-ses; {WAIT}; echo ame-hush # open-sesame-hush"
    id = desk.start(script, "--channel", "team", "--target", "ops")
    eventually(lambda: "SHOP" in desk.cli("logs", id).out)
    desk.cli("progress", id, "Signed in with open-sesame-hush")
    desk.release()
    desk.results(id)
    eventually(lambda: any("SHOP_API_KEY=[redacted]" in post["message"] for post in chat.posts))
    log = desk.cli("logs", id).out
    assert {"SHOP_API_KEY=[redacted]", "POSTBELL_TOKEN=[redacted]", "[redacted]"} <= set(log.splitlines())
    assert "sesame" not in str([log, chat.posts, desk.notes(), desk.hub.events(), desk.main.jobs.list()])
