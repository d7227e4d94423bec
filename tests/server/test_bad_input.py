import pytest

from tests.harness import ThreadHub

TASK = {"to": ["li"], "subject": "Task"}
MIB = 1024 * 1024


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    hub = ThreadHub(tmp_path_factory.mktemp("bad-input") / "home").start()
    hub.agent("li")
    yield hub
    hub.stop()


@pytest.mark.parametrize(
    ("body", "status", "saying"),
    [
        pytest.param(b'{"to": ["li"], ', 400, "not valid JSON", id="cut short"),
        pytest.param(b'{"to": ["li"], "subject": "\xff"}', 400, "UTF-8", id="not UTF-8"),
        pytest.param(b'{"to": ["li"], "subject": "\\ud800"}', 400, "not valid JSON", id="half a surrogate"),
        pytest.param(b'{"to": ' + b"[" * 200_000, 400, "`to[0]` must be `str`", id="deep"),
        pytest.param(b"[]", 400, "must be `object`", id="a list"),
        pytest.param({**TASK, "sender": "li"}, 400, "unknown field, `sender`", id="unknown field"),
        pytest.param({**TASK, "body": "a\0b"}, 400, "`body` holds a NUL", id="NUL"),
        pytest.param({**TASK, "subject": "x" * 501}, 400, "longer than 500", id="long subject"),
        pytest.param({**TASK, "subject": " \n"}, 400, "needs a subject", id="blank subject"),
        pytest.param({**TASK, "body": "x" * (MIB + 1)}, 413, "over 1 MiB", id="long body"),
        pytest.param({**TASK, "body": "é" * (MIB - 1)}, 413, "attachment", id="body long in bytes"),
        pytest.param({**TASK, "body": "x" * 8 * MIB}, 413, "1 MiB", id="huge request"),
        pytest.param({**TASK, "to": ["li"] * 101}, 400, "more than 100", id="many recipients"),
        pytest.param({**TASK, "to": []}, 400, "needs a recipient", id="no recipient"),
        pytest.param({**TASK, "priority": "asap"}, 400, "high, low, normal, urgent", id="priority"),
        pytest.param({**TASK, "due": "2027-01-15T09:00:00"}, 400, "no time zone", id="local time"),
        pytest.param({**TASK, "due": "0001-01-01T00:00:00+14:00"}, 400, "year 1", id="ancient"),
        pytest.param({**TASK, "after": ["nothing"]}, 404, "no message 'nothing'", id="unknown dependency"),
        pytest.param({**TASK, "attachments": ["att-x"]}, 404, "Upload", id="unknown attachment"),
    ],
)
def test_a_bad_send_gets_a_problem_that_names_the_cause_and_writes_nothing(hub, body, status, saying):
    before = hub.events()
    answer = hub.http("POST", "/v1/messages", body)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/problem+json")
    assert saying in answer.json["detail"]
    assert hub.events() == before


@pytest.mark.parametrize(
    ("method", "path", "token", "code"),
    [
        ("GET", "/v1/inbox", "", "no_token"),
        ("GET", "/v1/inbox", "pb_wrong", "unknown_token"),
        ("GET", "/metrics", "", "no_token"),
        ("GET", "/v1/inbox?limit=0", None, "invalid"),
        ("GET", "/v1/inbox?limt=5", None, "invalid"),
        ("GET", "/v1/messages?q=%00", None, "invalid"),
        ("GET", "/v1/messages/a%00b", None, "invalid"),
        ("GET", "/v1/messages/nothing", None, "unknown_message"),
        ("GET", "/v1/runs?cursor=nan_x", None, "bad_cursor"),
        ("GET", "/v1/nothing", None, "unknown_route"),
        ("PUT", "/v1/messages", None, "wrong_method"),
    ],
)
def test_a_bad_request_has_a_stable_code(hub, method, path, token, code):
    assert hub.http(method, path, token=token).json["code"] == code


def test_an_attachment_past_the_limit_is_refused_by_its_declared_length(hub):
    answer = hub.http("POST", "/v1/attachments?name=big", b"", headers={"Content-Length": str(25 * MIB + 1)})
    assert (answer.status, answer.json["code"]) == (413, "too_large")


def test_the_api_docs_load_nothing_from_anywhere(hub):
    page = hub.http("GET", "/schema", token="").body.decode()
    assert "POST /v1/messages/{id}/done" in page
    assert ("//" in page, "<script" in page) == (False, False)
