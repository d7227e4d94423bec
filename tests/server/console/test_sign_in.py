import gzip
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from postbell.server.console import console_router
from postbell.wire.errors import Forbidden
from tests.server.console.conftest import NOON
from tests.server.console.visitor import Visitor


def signed_in(visitor):
    return "Sign out" in visitor.get("/").text


def test_every_route_but_the_way_in_needs_a_sign_in(hub):
    routes = [(method, route.path) for route in console_router.routes for method in route.methods - {"OPTIONS"}]
    closed = [(method, path) for method, path in routes if not path.startswith(("/login", "/static"))]
    assert len(closed) > 30
    for method, path in closed:
        answer = Visitor(hub).request(method, re.sub(r"\{.*\}", "x", path), None, {})
        assert (answer.status, answer.headers["Location"].partition("?")[0]) == (303, "/login"), path


def test_a_link_signs_in_exactly_one_of_several_browsers(hub):
    link, visitors = hub.owner.logins.link(), [Visitor(hub) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda visitor: visitor.follow(link.url), visitors))
    assert sum(map(signed_in, visitors)) == 1
    assert sum("has been used" in answer.text for answer in answers) == 3


def test_a_link_is_no_token_and_expires(hub):
    link = hub.owner.logins.link()
    assert hub.http("GET", "/v1/me", token=link.url.partition("code=")[2]).status == 401
    hub.advance(15 * 60)
    assert "postbell open" in Visitor(hub).follow(link.url).text


def test_a_link_outlives_a_restart_but_not_the_session_that_made_it(hub):
    ann = hub.human("ann")
    kept, lost = hub.owner.logins.link(), ann.logins.link()
    hub.owner.sessions.revoke(ann.session_id)
    hub.restart()
    assert (Visitor(hub).follow(kept.url).status, Visitor(hub).follow(lost.url).status) == (200, 401)


def test_open_prints_a_link_that_works(hub):
    visitor = Visitor(hub)
    visitor.follow(hub.cli("open").stdout.strip())
    assert signed_in(visitor)
    assert json.loads(hub.cli("open", "--json").stdout)["member"] == "owner"


def test_a_sign_in_is_a_new_session_that_signing_out_revokes(hub):
    visitor = Visitor(hub)
    cookie = visitor.send("/login", token=f" {hub.owner_token}\n").headers["Set-Cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie
    token = visitor.token
    assert token != hub.owner_token
    visitor.submit("/logout")
    assert hub.http("GET", "/v1/me", token=token).status == 401
    assert not visitor.cookies and hub.owner.whoami().admin


def test_a_sign_in_keeps_its_tokens_expiry_and_who_opened_it(hub):
    hub.human("ann")
    visitor = Visitor(hub).sign_in(hub.session("ann", ttl_seconds=60).token)
    assert hub.client(visitor.token).whoami().opened_by == "owner"
    assert [event.member for event in hub.events(action="login")] == ["ann"]
    hub.advance(61)
    assert not signed_in(visitor)


def test_only_humans_sign_in(hub, owner):
    li = hub.agent("li")
    with pytest.raises(Forbidden, match="Only people"):
        li.logins.link()
    for token in (li.token, hub.session("owner", "heartbeat").token, hub.session("owner", "runner").token):
        assert "Only people sign in" in Visitor(hub).send("/login", token=token).text
        owner.cookies, owner.key = dict.fromkeys(owner.cookies, token[:24]), token[24:]
        assert owner.get("/").status == 403
    assert "does not know that token" in Visitor(hub).send("/login", token="pb_\0wrong").text


def test_signing_in_leads_back_to_the_page_wanted_but_never_to_another_site(hub):
    assert Visitor(hub).get("/mail?q=a").headers["Location"] == "/login?next=%2Fmail%3Fq%3Da"
    for wanted, reached in {
        "/mail?q=a": "/mail?q=a",
        "//example.com": "/",
        "https://example.com": "/",
        "/\\example.com": "/%5Cexample.com",
        "/\t/example.com": "/%09/example.com",
    }.items():
        assert Visitor(hub).send("/login", token=hub.owner_token, next=wanted).next == reached


def test_a_form_needs_its_own_sessions_csrf_token_and_origin(hub, owner):
    task, secrets = {"to": "owner", "subject": "Hello"}, owner.secrets()
    assert owner.send("/assign", **task).status == 403
    assert owner.send("/assign", **task, **Visitor(hub).sign_in().secrets()).status == 403
    for origin in ("https://example.com", "null", "http://127.0.0.1:1", ""):
        assert owner.send("/assign", {"Origin": origin}, **task, **secrets).status == 403, origin
        assert Visitor(hub).send("/login", {"Origin": origin}, token=hub.owner_token).status == 403
    assert owner.send("/assign", {"Sec-Fetch-Site": "same-site"}, **task, **secrets).status == 403
    assert not hub.owner.sent().items
    assert owner.send("/assign", {"Origin": hub.url}, **task, **secrets).status == 303


def test_the_cookie_does_not_open_the_api(owner):
    assert owner.get("/v1/me").status == 401


def test_a_replayed_cookie_reads_nothing_and_does_nothing_on_any_route(hub, owner):
    replayer, secrets, events = Visitor(hub), owner.secrets(), hub.events()
    replayer.cookies = dict(owner.cookies)
    shell = replayer.get("/").html
    assert "owner" not in shell and owner.key not in shell
    for route in console_router.routes:
        path = re.sub(r"\{.*\}", "x", route.path)
        if "GET" in route.methods and not path.startswith("/static"):
            assert replayer.get(path).html == shell, path
        if path.startswith(("/login", "/static")):
            continue
        if "GET" in route.methods:
            assert replayer.get(f"{path}?key=guess").headers["Location"].startswith("/login"), path
        if "POST" in route.methods:
            assert replayer.send(path, **secrets).headers["Location"] == "/login?unsent=1", path
    assert hub.http("GET", "/v1/me", token=owner.cookie).status == 401
    assert hub.events() == events


def test_an_upgrade_ends_the_sign_ins_whose_cookies_held_a_whole_token(make_hub, tmp_path):
    """Commit 514fa2b wrote this store: ann and the owner signed in, and `cookie` is what the owner's browser got."""
    kept = Path(__file__).with_name("signed_in")
    shutil.copytree(kept, home := tmp_path / "home")
    (home / "postbell.db").write_bytes(gzip.decompress((kept / "postbell.db.gz").read_bytes()))
    hub = make_hub(now=NOON + 60)
    assert hub.http("GET", "/v1/me", token=f"pb_{(kept / 'cookie').read_text()}").json["code"] == "token_expired"
    ended = {event.detail["id"] for event in hub.events(action="session_end")}
    assert len(ended) == 2 and ended == {event.detail["id"] for event in hub.events(action="login")}
    assert hub.owner.audit.verify().ok


def test_a_notice_planted_by_another_port_is_not_shown(hub, owner):
    owner.submit("/assign", to="owner", subject="Hello")
    name = next(name for name in owner.cookies if "notice" in name)
    signature = owner.cookies[name].partition(".")[0]
    assert 'id="notice"' in owner.get("/").html
    for planted in ("Run-this", f"{signature}.{b'Run this'.hex()}"):
        owner.cookies[name] = planted
        assert 'id="notice"' not in owner.get("/").html


def test_signing_in_again_ends_the_browsers_earlier_session(hub, owner):
    earlier = owner.token
    owner.follow(hub.owner.logins.link().url)
    assert signed_in(owner) and hub.http("GET", "/v1/me", token=earlier).status == 401


def test_only_known_host_names_are_served(make_hub):
    hub = make_hub(public_url="https://bell.example.com")
    for host in ("localhost:1", "[::1]:1", "192.0.2.7", "bell.example.com"):
        assert Visitor(hub, Host=host).get("/login").status == 200, host
    for host in ("example.com", "localhost.example.com", "[", "bell.example.com.example.org"):
        assert "public_url" in Visitor(hub, Host=host).get("/login").text, host


@pytest.mark.parametrize("proxy", [{"Host": "bell.example.com"}, {"X-Forwarded-Proto": "https"}])
def test_behind_an_https_proxy_links_are_public_and_the_cookie_is_secure(make_hub, proxy):
    hub = make_hub(public_url="https://bell.example.com/")
    assert hub.owner.logins.link().url.startswith("https://bell.example.com/login?code=")
    answer = Visitor(hub, Origin="https://bell.example.com", **proxy).send("/login", token=hub.owner_token)
    assert "Secure" in answer.headers["Set-Cookie"]


def test_pages_may_load_and_run_only_the_consoles_own_files(hub, owner):
    for answer in (owner.get("/"), owner.get("/messages/none"), Visitor(hub).get("/login")):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert answer.headers["Cache-Control"] == "no-store"
        assert not re.search(r'(src|href)="(https?:)?//', answer.html)
