"""What the connectors to other machines share: the settings for TLS and a login, and secrets from the environment."""

import os
import re
from base64 import b64encode

from stream_isdr.errors import ConfigError
from stream_isdr.validation import Settings

VARIABLE = re.compile(r"\$\{(\w+)\}")


class SecuritySettings(Settings):
    tls: bool | None = None  # by default, whenever there is a secret to protect or a certificate to use
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    username: str | None = None


def expand(text: str, where: str, *, may_be_empty: bool = False) -> str:
    """Put the environment's value in place of each `${NAME}`. `where` names the setting, for errors."""
    for name in VARIABLE.findall(text):
        if name not in os.environ or not (os.environ[name] or may_be_empty):
            raise ConfigError(f"{where} needs the environment variable {name}, which is not set")
    return VARIABLE.sub(lambda found: os.environ[found[1]].strip("\r\n"), text)


def basic_authorization(user: str, password: str) -> str:
    return f"Basic {b64encode(os.fsencode(f'{user}:{password}')).decode()}"
