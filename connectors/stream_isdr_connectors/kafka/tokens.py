"""OAuth tokens for SASL/OAUTHBEARER, the same under either client."""

import os
import time
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from threading import Lock
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.client import REQUEST_SECONDS, Outage
from stream_isdr_connectors.kafka.settings import PASSWORD, KafkaSettings, given
from stream_isdr_connectors.security import basic_authorization

_UNKNOWN_LIFE_SECONDS = 60.0
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _UNKNOWN_LIFE_SECONDS


class Tokens:
    """Call it for a token and its expiry: from `token_file`, or from `token_url` by the client credentials grant."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._lock = settings, Lock()
        self._token, self._renewal, self._expiry = "", 0.0, 0.0

    def __call__(self) -> tuple[str, float]:
        if path := self._settings.token_file:
            try:
                return Path(path).read_text().strip(), time.time() + _UNKNOWN_LIFE_SECONDS
            except (OSError, UnicodeError) as error:
                raise Outage(f"kafka.token_file: {error}") from None
        with self._lock:
            if (now := time.time()) >= self._renewal:
                try:
                    grant = self._request()
                except Outage:
                    if now >= self._expiry:
                        raise
                else:
                    self._token = grant.access_token
                    self._renewal, self._expiry = now + grant.expires_in / 2, now + grant.expires_in
            return self._token, self._expiry

    def _request(self) -> _Grant:
        settings = self._settings
        form = given({"grant_type": "client_credentials", "scope": settings.token_scope})
        request = Request(str(settings.token_url), urlencode(form).encode())
        login = basic_authorization(quote_plus(str(settings.username)), quote_plus(os.environ[PASSWORD]))
        request.add_unredirected_header("Authorization", login)
        try:
            with urlopen(request, timeout=REQUEST_SECONDS / 2) as answer:
                return msgspec.json.decode(answer.read(), type=_Grant, strict=False)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            if isinstance(error, HTTPError) and error.code in _REFUSALS:
                raise ConnectorError(
                    f"kafka.token_url gave no token ({error}); check kafka.username, kafka.token_scope and {PASSWORD}"
                ) from None
            raise Outage(f"kafka.token_url gave no token ({error})") from None
