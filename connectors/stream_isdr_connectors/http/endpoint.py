"""One address that takes JSON, with its credentials. Messages name its host and port, never its path or headers."""

import os
import re
import ssl
from collections.abc import Mapping
from enum import Enum
from http import HTTPStatus
from http.client import HTTPS_PORT, HTTPException
from urllib import request
from urllib.parse import quote, urlsplit

import msgspec

from stream_isdr.errors import ConfigError
from stream_isdr.validation import Count, Seconds
from stream_isdr_connectors.security import SecuritySettings, basic_authorization, expand

_HEADER_NAME, _HEADER_VALUE = re.compile(r"[A-Za-z0-9_-]+"), re.compile(r"[ -~]*")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_URL_PUNCTUATION = "%/:?@!$&'()*+,;=[]"


class HttpSettings(SecuritySettings):
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    timeout_seconds: Seconds = 10
    backlog: Count = 10_000
    give_up_seconds: Seconds = 300


class Cause(Enum):
    OUTAGE = "the receiver is away or busy"
    SETTINGS = "the address or the credentials are wrong"
    CONTENT = "the receiver will never take this body"


_CAUSES = {408: Cause.OUTAGE, 425: Cause.OUTAGE, 429: Cause.OUTAGE}
_CAUSES |= {400: Cause.CONTENT, 409: Cause.CONTENT, 413: Cause.CONTENT, 422: Cause.CONTENT}
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}  # the receiver's own words may quote a secret


class PostError(Exception):
    def __init__(self, message: str, cause: Cause, retry_seconds: float = 0) -> None:
        super().__init__(message)
        self.cause, self.retry_seconds = cause, retry_seconds


class Endpoint:
    """`section` is the table of settings, which also names the environment variables.

    >>> Endpoint("https://example.com/hooks/s3cret?key=1", "webhook", HttpSettings()).origin
    'https://example.com'
    """

    def __init__(self, url: str, section: str, settings: HttpSettings) -> None:
        self._section, self._settings = section, settings
        self.variables = token, password = f"ISDR_{section.upper()}_TOKEN", f"ISDR_{section.upper()}_PASSWORD"
        url = expand(url, "the address")
        try:
            parts = urlsplit(url)
            host = parts.hostname if parts.port != 0 else None
        except ValueError:
            host = None
        if not host or not re.fullmatch(r"[\w.:-]+", host) or not all(host.rstrip(".").split(".")):
            raise ConfigError(f"the {section}'s address needs a host, and a port from 1 to 65535 if it has one")
        if "@" in parts.netloc:
            raise ConfigError(f"the address takes no credentials: use {token}, or {section}.username and {password}")
        self._headers = {"Content-Type": "application/json", "User-Agent": "stream-isdr", **self._own_headers()}
        self._is_local = bool(_LOOPBACK.fullmatch(host))
        scheme = self._scheme(parts.scheme, parts.port)
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self._url = f"{scheme}://{parts.netloc}{quote(parts.path, _URL_PUNCTUATION)}"
        self._query = f"?{quote(parts.query, _URL_PUNCTUATION)}" if parts.query else ""

    def _own_headers(self) -> dict[str, str]:
        section, settings, (token, password) = self._section, self._settings, self.variables
        headers = {name.title(): expand(value, f"{section}.headers") for name, value in settings.headers.items()}
        if settings.username:
            secret = expand(f"${{{password}}}", f"{section}.username")
            headers["Authorization"] = basic_authorization(settings.username, secret)
        elif secret := os.environ.get(token, "").strip():
            headers.setdefault("Authorization", f"Bearer {secret}")
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise ConfigError(f"the {section}'s header {name!r} must be one line of printable ASCII")
        return headers

    def _scheme(self, given: str, port: int | None) -> str:
        """Credentials leave this machine in clear text only on request."""
        settings = self._settings
        exposed = not self._is_local and bool(settings.headers or "Authorization" in self._headers)
        needs_tls = exposed or bool(settings.ca_file or settings.certificate_file) or port == HTTPS_PORT
        tls = needs_tls if settings.tls is None else settings.tls
        if given == "http" and tls:
            raise ConfigError(f"http:// is not encrypted: use https://, or set {self._section}.tls = false")
        return "https" if tls or given == "https" else "http"

    def open(self) -> None:
        settings = self._settings
        # Without the default handlers, no redirect is followed: it would carry the credentials elsewhere.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.ProxyHandler({} if self._is_local else None))
        self._opener.add_handler(request.HTTPHandler())
        try:
            context = ssl.create_default_context(cafile=settings.ca_file)
            if settings.certificate_file:
                context.load_cert_chain(settings.certificate_file, settings.key_file)
        except OSError as error:
            raise ConfigError(f"{self._section}: cannot load ca_file, certificate_file or key_file: {error}") from None
        self._opener.add_handler(request.HTTPSHandler(context=context))

    def post(self, body: bytes, *, path: str = "", headers: Mapping[str, str] | None = None) -> None:
        """Raises `PostError` unless the receiver took it. `path` is appended to the address's own."""
        url = (self._url.rstrip("/").removesuffix(path) + path if path else self._url) + self._query
        post = request.Request(url, body, {**(headers or {}), **self._headers})
        try:
            with self._opener.open(post, timeout=self._settings.timeout_seconds) as response:
                status, retry_after = response.status, response.headers.get("Retry-After", "")
        except (OSError, HTTPException, UnicodeError) as error:
            reason = getattr(error, "reason", error) if not isinstance(error, ssl.SSLError) else error
            cause = Cause.SETTINGS if isinstance(reason, ssl.SSLCertVerificationError) else Cause.OUTAGE
            words = reason if isinstance(reason, OSError) else type(error).__name__
            raise PostError(f"cannot reach {self.origin}: {words}", cause) from None
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            usual = Cause.OUTAGE if status >= HTTPStatus.INTERNAL_SERVER_ERROR else Cause.SETTINGS
            message = f"{self.origin} answered {status}{_PHRASES.get(status, '')}"
            raise PostError(message, _CAUSES.get(status, usual), float(retry_after) if retry_after.isdecimal() else 0)
