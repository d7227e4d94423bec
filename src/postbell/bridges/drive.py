"""A Google Drive folder as a bridge's back end. Importing this module imports Google's libraries."""

import hashlib
import http.client
import io
import json
import mimetypes
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

import httplib2
from google.auth.exceptions import GoogleAuthError, RefreshError
from google.oauth2 import credentials as user_account
from google.oauth2 import service_account
from google_auth_httplib2 import AuthorizedHttp
from googleapiclient import discovery, discovery_cache
from googleapiclient.errors import HttpError
from googleapiclient.http import MediaIoBaseUpload

from postbell.bridges.backend import MAX_FILE_BYTES, TOO_LARGE, Broken, Changes, File, Kind, Refused, Stale, Unreadable
from postbell.wire.base import clip, storable
from postbell.wire.errors import Invalid

_NATIVE = "application/vnd.google-apps."
_FOLDER = _NATIVE + "folder"
_MARKDOWN = "text/markdown"
_EXPORTS = {
    _NATIVE + "document": (_MARKDOWN, ".md"),
    _NATIVE + "spreadsheet": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", ".xlsx"),
}
_FIELDS = "id,name,mimeType,parents,trashed,size,md5Checksum,modifiedTime"
_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")
_ATTEMPTS = 5
_TIMEOUT_SECS = 60
_SIGN_IN = "Sign in again with `postbell bridge login NAME --credentials FILE`."
_WAIT = "This usually passes, and a running bridge then catches up. If it lasts, check the hub's network."


def locate(location: str) -> str:
    """The id in a folder's address, as Drive's address bar and its Share dialog give it."""
    found = re.fullmatch(r"(?:.*(?:/folders/|[?&]id=))?([\w-]{10,200})(?:[/?&#].*)?", location.strip(), re.ASCII)
    if not found:
        raise Invalid(
            f"{clip(location, 200)!r} is not a Drive folder. Open the folder in a browser and copy its address, "
            "which looks like https://drive.google.com/drive/folders/ID."
        )
    return found[1]


class _Denied(Broken):
    """Drive's refusal of one request, which its caller may know how to read."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(f"Drive answered {status} {reason}: {message}", "Run `postbell bridge check NAME`.")
        self.status, self.reason = status, reason
        self.passing = status == 429 or status >= 500 or reason in _RATE_LIMITS


class Drive:
    def __init__(self, location: str, credentials: dict[str, Any], url: str, pause: Callable[[float], object]) -> None:
        self.root = location
        self._pause = pause
        self._account = credentials.get("client_email") or "the account that signed in"
        self._scope: dict[str, Any] | None = None
        self._guest = False
        """The folder is in a shared drive, of which the account is no member."""
        self._spare_ids: list[str] = []
        # `api_endpoint` would not move uploads, which take their address from the document.
        document = json.loads(discovery_cache.get_static_doc("drive", "v3")) | {"rootUrl": url.rstrip("/") + "/"}
        self._http = AuthorizedHttp(_signer(credentials), httplib2.Http(timeout=_TIMEOUT_SECS))
        service = discovery.build_from_document(document, http=self._http)
        self._files, self._changes, self._about = service.files(), service.changes(), service.about()

    def connect(self) -> str:
        user = self._send(self._about.get(fields="user(emailAddress)")).get("user", {})
        self._account = user.get("emailAddress", self._account)
        self._open_root()
        return str(self._account)

    def changes(self, cursor: str | None) -> Changes:
        scope = self._scope or self._open_root()
        if self._guest:  # The drive's feed is closed to it, and its own is not promised to cover the folder.
            return Changes(None, None)
        if cursor is None:
            start = self._changes.getStartPageToken(supportsAllDrives=True, driveId=scope.get("driveId"))
            return Changes(self._send(start)["startPageToken"], None)
        fields = f"nextPageToken,newStartPageToken,changes(changeType,fileId,removed,file({_FIELDS}))"
        files: dict[str, File | None] = {}
        try:
            for page in self._pages(self._changes.list, cursor, fields=fields, **scope):
                for change in page.get("changes", ()):
                    if change.get("changeType") == "drive":
                        self._scope = None
                    else:
                        files[change["fileId"]] = None if change.get("removed") else _file(change["file"])
        except _Denied as denied:
            self._open_root()
            if self._guest or denied.status in (400, 404, 410):  # The cursor is another account's or another drive's.
                return self.changes(None)
            raise
        if (self.root in files or self._scope is None) and self._open_root() != scope:
            return self.changes(None)
        return Changes(page["newStartPageToken"], files)

    def children(self, folder: str) -> list[File]:
        scope = self._open_root() if folder == self.root or not self._scope else self._scope
        found: dict[str, File | None] = {}
        for page in self._pages(
            self._files.list,
            None,
            q=f"'{folder}' in parents and trashed = false",
            corpora="drive" if "driveId" in scope else "allDrives" if self._guest else "user",
            fields=f"nextPageToken,incompleteSearch,files({_FIELDS})",
            **scope,
        ):
            if page.get("incompleteSearch"):  # What it left out would look deleted.
                raise Broken("Drive listed only part of a folder.", _WAIT)
            found |= {item["id"]: _file(item) for item in page.get("files", ())}
        return [file for file in found.values() if file]

    def find(self, id: str) -> File | None:
        return _file(item) if (item := self._describe(id)) else None

    def read(self, file: File) -> tuple[str, bytes]:
        if file.kind not in ("file", "document"):
            raise Unreadable("Shortcuts, Slides, Forms and the like are not read. Drop a file, a Doc or a Sheet.")
        if file.size > MAX_FILE_BYTES:
            raise Unreadable(TOO_LARGE)
        extension = ""
        try:
            if file.kind == "file":
                content = self._send(self._files.get_media(fileId=file.id, supportsAllDrives=True))
                unchanged = _md5(content) == file.version or self._unchanged(file)
            else:
                mime, extension = _EXPORTS[file.version.partition(" ")[0]]
                content = self._send(self._files.export_media(fileId=file.id, mimeType=mime))
                unchanged = self._unchanged(file)
        except _Denied as denied:
            if denied.status == 404:
                raise Stale from None
            if denied.reason == "exportSizeLimitExceeded":
                raise Unreadable(TOO_LARGE) from None
            raise Unreadable(f"{denied.problem} Let {self._account} download it, then save it again.") from None
        if not unchanged:
            raise Stale
        return file.name.removesuffix(extension) + extension, content

    def new_id(self, parent: str, name: str) -> str:
        if not self._spare_ids:
            self._spare_ids = self._send(self._files.generateIds(count=100))["ids"]
        return self._spare_ids.pop()

    def create(self, id: str, parent: str, name: str, content: bytes | None) -> File:
        body = {"id": id, "name": name, "parents": [parent], "mimeType": _FOLDER if content is None else _mime(name)}
        try:
            return self._write(self._files.create, content, _mime(name), body=body)
        except _Denied as denied:
            if denied.status != 409:
                raise
        there = self.find(id)  # An earlier try worked, and its reply was lost.
        if there is None or (content is not None and there.version != _md5(content)):
            raise Stale
        return there

    def update(self, file: File, content: bytes) -> File:
        # Drive has no conditional write, so looking first is the best there is. It keeps overwritten revisions.
        if not self._unchanged(file):
            raise Stale
        return self._write(self._files.update, content, fileId=file.id)

    def remove(self, file: File) -> None:
        if not self._unchanged(file):
            raise Stale
        self._write(self._files.update, None, fileId=file.id, body={"trashed": True})

    def require_mounted(self) -> None:
        """Drive says outright when a folder is out of reach."""

    def keep_private(self, file: File) -> None:
        """Who may read a file is settled by how its folder is shared."""

    def close(self) -> None:
        self._http.close()

    def _open_root(self) -> dict[str, Any]:
        """Check the root, and learn which drive's feed and listings hold it."""
        self._scope = None
        item = self._describe(self.root, "driveId,mimeType,trashed")
        if item is None:
            raise Broken(
                f"Drive shows no folder {self.root} to {self._account}.",
                f"Check the address, and share the folder with {self._account} as Editor "
                "(on a shared drive, as Content manager).",
            )
        if item["mimeType"] != _FOLDER:
            raise Broken(f"{self.root} is a file, not a folder.", "Give the address of a folder.")
        if item.get("trashed"):
            raise Broken(f"The Drive folder {self.root} is in the trash.", "Restore it.")
        self._guest = "driveId" in item and not self._is_member(item["driveId"])
        self._scope = {"supportsAllDrives": True, "includeItemsFromAllDrives": True}
        if "driveId" in item and not self._guest:
            self._scope["driveId"] = item["driveId"]
        return self._scope

    def _is_member(self, drive: str) -> bool:
        try:
            self._send(self._changes.getStartPageToken(supportsAllDrives=True, driveId=drive))
        except _Denied as denied:
            if denied.reason == "teamDriveMembershipRequired" or denied.status == 404:
                return False
            raise
        return True

    def _describe(self, id: str, fields: str = _FIELDS) -> Any:
        try:
            return self._send(self._files.get(fileId=id, fields=fields, supportsAllDrives=True))
        except _Denied as denied:
            if denied.status == 404:
                return None
            raise

    def _unchanged(self, file: File) -> bool:
        now = self.find(file.id)
        return now is not None and now.version == file.version

    def _pages(self, method: Any, token: str | None, **query: Any) -> Iterator[Any]:
        """Only the lack of a token ends a list: a page may be short or empty."""
        while True:
            yield (page := self._send(method(pageToken=token, pageSize=1000, **query)))
            if not (token := page.get("nextPageToken")):
                return

    def _write(self, method: Any, content: bytes | None, mime: str = _MARKDOWN, **request: Any) -> File:
        media = None if content is None else MediaIoBaseUpload(io.BytesIO(content), mime)
        try:
            return _described(self._send(method(media_body=media, fields=_FIELDS, supportsAllDrives=True, **request)))
        except _Denied as denied:
            if denied.status == 404:
                raise Stale from None
            if denied.reason == "storageQuotaExceeded":
                raise Refused(
                    f"Drive will not store new files for {self._account}, which has no storage quota left "
                    "(a service account has none at all).",
                    "Use a folder on a shared drive, or sign in as a user who has room: `postbell bridge login NAME`.",
                ) from None
            if denied.status == 403:
                remedy = f"Make {self._account} an Editor of the folder (on a shared drive, a Content manager)."
                raise Refused(denied.problem, remedy) from None
            raise

    def _send(self, request: Any) -> Any:
        """Every request here is safe to repeat. The library's own retries miss a reply that breaks off."""
        for attempt in range(_ATTEMPTS):
            if attempt:
                self._pause(2 ** (attempt - 1) * (1 + random.random()))
            try:
                return request.execute()
            except HttpError as error:
                failure = _read_refusal(error)
                if not (isinstance(failure, _Denied) and failure.passing):
                    raise failure from None
                failure = Broken(failure.problem, _WAIT)
            except RefreshError as error:
                if not error.retryable:
                    cause = clip(str(error.args[0]), 200).rstrip(".")
                    raise Broken(f"Google no longer accepts the credentials ({cause}).", _SIGN_IN) from None
                failure = Broken("Google's sign-in service is failing.", _WAIT)
            except (OSError, ValueError, http.client.HTTPException, httplib2.HttpLib2Error, GoogleAuthError) as error:
                self._http.close()
                failure = Broken(f"Drive cannot be reached ({clip(str(error), 200) or type(error).__name__}).", _WAIT)
        raise failure


def _read_refusal(error: HttpError) -> Broken:
    """Refusals that concern the whole account are `Broken`, so that none is blamed on a single file."""
    try:
        reason = str(json.loads(error.content)["error"]["errors"][0]["reason"])
    except (ValueError, LookupError, TypeError):
        reason = "error"
    denied = _Denied(error.status_code, reason, clip(storable(str(error.reason)), 300).rstrip(".") + ".")
    if error.status_code == 401 or reason == "insufficientPermissions":
        return Broken(denied.problem, _SIGN_IN)
    if reason == "accessNotConfigured":
        return Broken(denied.problem, "Enable the Google Drive API in the credentials' Google Cloud project.")
    return Broken(denied.problem, _WAIT) if reason == "dailyLimitExceeded" else denied


def _signer(document: dict[str, Any]) -> Any:
    try:
        if document.get("type") == "service_account":
            scopes = ["https://www.googleapis.com/auth/drive"]
            return service_account.Credentials.from_service_account_info(document, scopes=scopes)  # type: ignore[no-untyped-call]
        if document.get("type") == "authorized_user":
            user = user_account.Credentials.from_authorized_user_info(document)  # type: ignore[no-untyped-call]
            return user.with_token_uri(document["token_uri"]) if "token_uri" in document else user
        cause = "their `type` is neither service_account nor authorized_user"
    except (ValueError, TypeError, AttributeError, GoogleAuthError):
        cause = "a field is missing or damaged"  # The library's words may quote the key.
    raise Broken(f"The Google credentials cannot be used: {cause}.", "Download the JSON file from Google Cloud again.")


def _file(item: dict[str, Any]) -> File | None:
    return None if item.get("trashed") else _described(item)


def _described(item: dict[str, Any]) -> File:
    mime, modified = item["mimeType"], item.get("modifiedTime", "")
    place = item["id"], next(iter(item.get("parents", ())), ""), clip(storable(item["name"]), 250)
    if mime == _FOLDER:
        return File(*place, "folder")
    if mime in _EXPORTS:  # Documents have no checksum, and Drive's `version` also rises when nothing was edited.
        return File(*place, "document", f"{mime} {modified}", modified)
    if mime.startswith(_NATIVE):
        return File(*place, "other")
    return File(*place, "file", item.get("md5Checksum", modified), modified, int(item.get("size", 0)))


def _mime(name: str) -> str:
    mime, packed = (_MARKDOWN, None) if name.endswith(".md") else mimetypes.guess_type(name)
    return mime if mime and not packed and not mime.startswith(("message/", _NATIVE)) else "application/octet-stream"


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


KIND = Kind(
    lambda location, _: locate(location),
    lambda location, credentials, settings, pause: Drive(location, credentials, settings.drive_url, pause),
    poll_secs=15,
    settle_secs=30,
    longest_backoff_secs=60,
    credentials_from="Google",
)
