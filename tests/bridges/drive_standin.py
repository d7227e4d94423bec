"""A stand-in for Drive and Google's token endpoint, on a local port.

Routes, parameters and field names are checked against the client library's discovery document.
What the document cannot say (quota, shared drives, the feed) follows Google's guides.
"""

import base64
import email
import functools
import hashlib
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from googleapiclient import discovery_cache

FOLDER = "application/vnd.google-apps.folder"
DOC = "application/vnd.google-apps.document"
LOST = "lost"  # The request is carried out and its reply breaks off.
DEFAULT_FIELDS = {"File": "id,name,mimeType", "GeneratedIds": "ids", "StartPageToken": "startPageToken"}


@functools.cache
def discovery():
    return json.loads(discovery_cache.get_static_doc("drive", "v3"))


@functools.cache
def routes():
    found = []
    for resource in discovery()["resources"].values():
        for method in resource["methods"].values():
            paths = ["/" + discovery()["servicePath"] + method["path"]]
            if "mediaUpload" in method:
                paths.append(method["mediaUpload"]["protocols"]["simple"]["path"])
            found += [(re.sub(r"{\+?(\w+)}", r"(?P<\1>[^/]+)", path), method) for path in paths]
    return sorted(found, key=lambda route: route[0].count("(?P"))


def select(value, fields, schema):
    """A partial response: only the named fields, each of which the schema must have."""
    if isinstance(value, list):
        return [select(item, fields, schema) for item in value]
    chosen = {}
    for name, inner in re.findall(r"(\w+)(?:\(((?:[^()]|\([^()]*\))*)\))?", fields):
        described = discovery()["schemas"][schema]["properties"].get(name)
        if described is None:
            raise Refusal(400, "invalidParameter")
        if name in value:
            reference = described.get("items", described).get("$ref")
            chosen[name] = select(value[name], inner, reference) if inner else value[name]
    return chosen


def exported(text, *images):
    """A Doc as Markdown: its text says ![][image1], and the images follow the last line."""
    encoded = (base64.b64encode(image).decode() for image in images)
    return text + "".join(f"\n\n[image{n}]: <data:image/png;base64,{data}>" for n, data in enumerate(encoded, 1))


class Refusal(Exception):
    def __init__(self, status, reason):
        self.status = status
        self.body = {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}}


@dataclass
class Item:
    id: str
    name: str
    parent: str | None
    mime: str
    content: bytes = b""
    trashed: bool = False
    modified: int = 0


@dataclass
class Google:
    shared_drive: str | None = None
    member: bool = True  # Of the shared drive. Otherwise only the folder is shared with the account.
    page_size: int = 1000
    empty_pages: bool = False
    quota: bool = True
    revoked: bool = False
    outage: tuple | None = None
    faults: list = field(default_factory=list)  # (method, fault): the next call of that method meets it.
    requests: list = field(default_factory=list)
    items: dict = field(default_factory=dict)
    feed: list = field(default_factory=list)
    tokens: set = field(default_factory=set)
    grants: list = field(default_factory=list)

    def __post_init__(self):
        self.lock = threading.RLock()
        self.counter = itertools.count(1)
        self.generated = set()
        self.root = self.put(None, "Team inbox", mime=FOLDER).id
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.google = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    @property
    def user(self):
        secrets = {"client_id": "client", "client_secret": "client-secret", "refresh_token": "refresh-secret"}
        return {"type": "authorized_user", "token_uri": f"{self.url}/token", **secrets}

    def put(self, parent, name, content=b"", mime="text/plain", id=None):
        with self.lock:
            item = Item(id or f"item-{next(self.counter):08}", name, parent, mime)
            self.items[item.id] = item
            return self.change(item, content=content)

    def change(self, item, **values):
        with self.lock:
            vars(item).update(values)
            if "content" in values:
                item.modified = next(self.counter)
            self.feed.append(item.id)
            return item

    def delete(self, item):
        with self.lock:
            del self.items[item.id]
            self.feed.append(item.id)

    def inside(self, parent):
        with self.lock:
            return [item for item in self.items.values() if item.parent == parent and not item.trashed]

    def answer(self, verb, target, headers, body):
        """Returns the status, the body, and whether the reply is to break off."""
        url = urlsplit(target)
        if url.path == "/token":
            return *self.token(dict(parse_qsl(body.decode()))), False
        fault = None
        try:
            method, query = self.route(verb, url)
            name = method["id"].removeprefix("drive.")
            self.requests.append(name)
            if headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
                raise Refusal(401, "authError")
            if planned := next((planned for planned in self.faults if planned[0] == name), None):
                self.faults.remove(planned)
            fault = planned[1] if planned else self.outage
            if fault and fault != LOST:
                raise Refusal(*fault)
            if "driveId" in query and not self.member:
                raise Refusal(403, "teamDriveMembershipRequired")
            result = getattr(self, name.replace(".", "_"))(query, *upload(query, headers, body))
            if not isinstance(result, bytes):
                schema = method["response"]["$ref"]
                result = select(result, query.get("fields") or DEFAULT_FIELDS[schema], schema)
            return 200, result, fault == LOST
        except Refusal as refusal:
            return refusal.status, refusal.body, fault == LOST

    def route(self, verb, url):
        query = dict(parse_qsl(url.query))
        for pattern, method in routes():
            if method["httpMethod"] == verb and (found := re.fullmatch(pattern, url.path)):
                query |= found.groupdict()
                known = discovery()["parameters"] | method.get("parameters", {})
                required = {name for name, parameter in known.items() if parameter.get("required")}
                if not required <= query.keys() <= known.keys():
                    raise Refusal(400, "invalidParameter")
                return method, query
        raise Refusal(404, "notFound")

    def token(self, form):
        self.grants.append(form)
        if self.revoked or form.get("code", "good-code") != "good-code":
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        self.tokens.add(token := f"access-{next(self.counter)}")
        return 200, {"access_token": token, "expires_in": 3600, "token_type": "Bearer", "refresh_token": "granted"}

    def about_get(self, query, *_):
        return {"user": {"emailAddress": "bridge@example.com"}}

    def changes_getStartPageToken(self, query, *_):
        return {"startPageToken": str(len(self.feed))}

    def changes_list(self, query, *_):
        token = query["pageToken"]
        if not token.rstrip("+").isdecimal():
            raise Refusal(400, "invalid")
        ids, following = self.page(self.feed, token)
        changes = [
            {"changeType": "file", "fileId": id, "removed": id not in self.items}
            | ({"file": self.describe(self.items[id])} if id in self.items else {})
            for id in ids
            if self.listed(query)
        ]
        return {"changes": changes} | (following or {"newStartPageToken": str(len(self.feed))})

    def files_list(self, query, *_):
        parent, live = re.fullmatch(r"'([\w-]+)' in parents( and trashed = false)?", query["q"]).groups()
        visible = self.listed(query) and (query.get("corpora") == "drive") == bool(self.shared_drive)
        if not self.member:
            visible = query.get("supportsAllDrives") == query.get("includeItemsFromAllDrives") == "true"
        items = [item for item in self.items.values() if visible and item.parent == parent]
        items, following = self.page([item for item in items if not (live and item.trashed)], query.get("pageToken"))
        return {"files": [self.describe(item) for item in items], "incompleteSearch": False} | following

    def files_get(self, query, *_):
        item = self.item(query["fileId"], query)
        if query.get("alt") != "media":
            return self.describe(item)
        if item.mime.startswith("application/vnd.google-apps."):
            raise Refusal(403, "fileNotDownloadable")
        return item.content

    def files_export(self, query, *_):
        item = self.item(query["fileId"], {"supportsAllDrives": "true"})
        if not item.mime.startswith("application/vnd.google-apps."):
            raise Refusal(403, "fileNotExportable")
        if len(item.content) > 10_000_000:
            raise Refusal(403, "exportSizeLimitExceeded")
        return item.content

    def files_generateIds(self, query, *_):
        ids = [f"generated-{next(self.counter):08}" for _ in range(int(query["count"]))]
        self.generated.update(ids)
        return {"ids": ids}

    def files_create(self, query, metadata, content):
        parent = self.item(metadata["parents"][0], query)
        if "id" in metadata and metadata["id"] not in self.generated:
            raise Refusal(400, "fileIdNotUsable")
        if metadata.get("id") in self.items:
            raise Refusal(409, "duplicate")
        if not self.quota and metadata["mimeType"] != FOLDER:
            raise Refusal(403, "storageQuotaExceeded")
        item = self.put(parent.id, metadata["name"], content or b"", metadata["mimeType"], metadata.get("id"))
        return self.describe(item)

    def files_update(self, query, metadata, content):
        values = metadata | ({} if content is None else {"content": content})
        return self.describe(self.change(self.item(query["fileId"], query), **values))

    def item(self, id, query):
        if id not in self.items or (self.shared_drive and query.get("supportsAllDrives") != "true"):
            raise Refusal(404, "notFound")
        return self.items[id]

    def listed(self, query):
        asked = query.get("supportsAllDrives"), query.get("includeItemsFromAllDrives"), query.get("driveId")
        return not self.shared_drive or asked == ("true", "true", self.shared_drive)

    def page(self, everything, token):
        token = token or "0"
        start = int(token.rstrip("+"))
        if self.empty_pages and not token.endswith("+") and start < len(everything):
            return [], {"nextPageToken": f"{start}+"}
        end = start + self.page_size
        return everything[start:end], {"nextPageToken": str(end)} if end < len(everything) else {}

    def describe(self, item):
        described = {"id": item.id, "name": item.name, "mimeType": item.mime, "trashed": item.trashed}
        described["modifiedTime"] = f"2027-01-01T00:00:00.{item.modified:06}Z"
        if item.parent:
            described["parents"] = [item.parent]
        if self.shared_drive:
            described["driveId"] = self.shared_drive
        if not item.mime.startswith("application/vnd.google-apps."):
            described |= {"size": str(len(item.content)), "md5Checksum": hashlib.md5(item.content).hexdigest()}
        return described


def upload(query, headers, body):
    """A request's metadata and media."""
    if query.get("uploadType") == "media":
        return {}, body
    if query.get("uploadType") == "multipart":
        whole = email.message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
        metadata, media = (part.get_payload(decode=True) for part in whole.get_payload())
        return json.loads(metadata), media
    return json.loads(body or "{}"), None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.google.lock:
            status, answer, lost = self.server.google.answer(self.command, self.path, self.headers, body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/octet-stream" if answer is content else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if lost else content)
        self.close_connection = lost

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
