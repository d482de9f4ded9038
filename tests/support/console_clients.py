"""A browser with no scripts, for the console: it keeps cookies, follows redirects and sends forms."""

import dataclasses
import html
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from http.cookies import SimpleCookie
from typing import Any
from urllib.parse import urlencode

from tests.support.people import Person, Response

PASSWORD = "correct horse"
# Spelled out, because the client's tests import this module where the proxy is not installed.
SESSION_COOKIE = "__Host-paddle"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass(frozen=True)
class Page:
    path: str
    response: Response

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def source(self) -> str:
        return self.response.body.decode()

    @property
    def text(self) -> str:
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.source)).split())

    def tags(self, name: str = "") -> list[dict[str, Any]]:
        """Each element's attributes, and its name under the empty key."""
        found, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.append({"": tag, **dict(attributes)})
        parser.feed(self.source)
        return [one for one in found if name in ("", one[""])]

    def value(self, name: str) -> str:
        return next(one["value"] for one in self.tags("input") if one.get("name") == name)

    def fields(self, action: str) -> dict[str, str]:
        """What a browser would send from the form whose action ends so, with its buttons left out."""
        form = re.search(
            rf'<form method="post" action="[^"?]*{action}["?].*?</form>', self.source, re.DOTALL
        )[0]
        inner = dataclasses.replace(self, response=dataclasses.replace(self.response, body=form.encode()))
        inputs = (one for one in inner.tags("input") if "name" in one)
        return {
            one["name"]: one["value"] for one in inputs if one.get("type") != "checkbox" or "checked" in one
        } | {one["name"]: inner.content(one["id"]) for one in inner.tags("textarea")}

    def content(self, element_id: str) -> str:
        """Of an element that holds only text."""
        return html.unescape(re.search(rf'id="{element_id}"[^>]*>\n?([^<]*)<', self.source)[1])


class ConsoleClient:
    def __init__(self, site: Person) -> None:
        """`site` is anyone whose server is the one to visit. Their token is never sent."""
        self.site = site
        self.jar: dict[str, str] = {}
        self.proof = ""

    def at(self, port: int) -> "ConsoleClient":
        """The same browser, sent to another replica."""
        other = ConsoleClient(dataclasses.replace(self.site, server=f"https://127.0.0.1:{port}"))
        other.jar, other.proof = dict(self.jar), self.proof
        return other

    def send(self, method: str, path: str, body: Any = None, **headers: str | None) -> Response:
        sent = {"Authorization": None, "Accept": "text/html", **(FORM if body is not None else {})}
        sent["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.jar.items()) or None
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        response = self.site.request(method, path, body, sent)
        for line in response.headers.get_all("Set-Cookie", ()):
            ((name, cookie),) = SimpleCookie(line).items()
            assert name.startswith("__Host-") and cookie["path"] == "/" and not cookie["domain"]
            assert (cookie["secure"], cookie["httponly"], cookie["samesite"]) == (True, True, "Lax")
            self.jar[name] = cookie.value
        self.jar = {name: value for name, value in self.jar.items() if value}
        return response

    def get(self, path: str) -> Page:
        return self._land(path, self.send("GET", _whole(path)))

    def post(self, path: str, /, **fields: object) -> Page:
        if not self.proof:
            self.get("account" if SESSION_COOKIE in self.jar else "sign-in")
        return self._land(path, self.send("POST", _whole(path), urlencode({"proof": self.proof, **fields})))

    def sign_in(self, name: str, password: str = PASSWORD) -> Page:
        self.get("sign-in")
        return self.post("sign-in", username=name, password=password)

    @property
    def signed_in(self) -> bool:
        return self.send("GET", "/console/sign-out").status == 200

    def _land(self, path: str, response: Response) -> Page:
        if response.status == 303 and response.headers["Location"].startswith("/"):
            return self.get(response.headers["Location"])
        page = Page(_whole(path), response)
        if response.headers.get_content_type() == "text/html" and 'name="proof"' in page.source:
            self.proof = page.value("proof")
        return page


def _whole(path: str) -> str:
    return path if path.startswith("/") else f"/console/{path}"


def give_password(admin: Person, name: str) -> None:
    assert admin.request("PATCH", f"/paddle/v1/users/{name}", {"password": PASSWORD}).status == 200


def signed_in(admin: Person, name: str) -> ConsoleClient:
    give_password(admin, name)
    page = (surfer := ConsoleClient(admin)).sign_in(name)
    assert (page.status, page.path) == (200, "/console/"), page.text
    return surfer
