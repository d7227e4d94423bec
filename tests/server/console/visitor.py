"""A browser without the browser: cookies, the key and forms over plain HTTP."""

import html
import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit


class Visitor:
    def __init__(self, hub, **headers):
        self.hub, self.headers, self.cookies, self.key = hub, headers, {}, ""

    @property
    def token(self):
        return self.cookie + self.key

    @property
    def cookie(self):
        return next(value for name, value in self.cookies.items() if name.startswith("postbell_session"))

    def sign_in(self, token=None):
        answer = self.send("/login", token=token or self.hub.owner_token)
        assert answer.status == 200, answer.text
        return self

    def follow(self, url):
        return self.get(f"/login?{urlsplit(url).query}")

    def get(self, path, **headers):
        return self.request("GET", path, None, headers)

    def read(self, path):
        """A page's words, without its markup."""
        answer = self.get(path)
        assert answer.status == 200, answer.text
        return answer.text

    def secrets(self):
        """The hidden fields that a freshly loaded page puts in each form."""
        return dict(re.findall(r'name="(csrf|nonce)" value="(\w+)"', self.get("/assign").html))

    def submit(self, path, **fields):
        return self.send(path, **{**self.secrets(), **fields})

    def send(self, path, headers=None, **fields):
        sent_as = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        return self.request("POST", path, urlencode(fields, doseq=True).encode(), sent_as)

    def credentials(self):
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        return {"Cookie": cookies, "Postbell-Key": self.key}

    def request(self, method, path, body, headers):
        answer = self.hub.http(method, path, body, "", {**self.credentials(), **self.headers, **headers})
        for header in answer.headers.get_all("Set-Cookie", []):
            self.cookies |= {name: cookie.value for name, cookie in SimpleCookie(header).items()}
        self.cookies = {name: value for name, value in self.cookies.items() if value}
        answer.html = answer.body.decode(errors="replace")
        if handed := re.search(r'data-key="(.+?)" data-next="(.*?)"', answer.html):
            self.key, answer.next = handed[1], html.unescape(handed[2])
        answer.text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", answer.html)).split())
        return answer
