"""Remove the secrets from a configuration before it is published to the store."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

NOT_HERE = (
    "this address is kept out of the store, and the downwind.yml that has it cannot be read here. "
    "Run the tick where that file is, or write the address as a ${VARIABLE}."
)

_WITHHELD = "(withheld"
_ADDRESS_KEYS = ("notify", "critical", "experimental")
_SCHEME = re.compile(r"\w+://")
# The parts of an address that can stand beside its variables and hold no secret.
_PUBLIC_PART = re.compile(
    r"""\$\{\w+\} | ^\w+://
    | (?<=://) [\w.+%-]+ (?= :\$\{\w+\}@ )                                   # a user whose password is a variable
    | (?: (?<=://) | (?<=@) ) (?:[a-z0-9-]+\.)+ [a-z0-9]+ (?::\d+)? (?=[/?]|$)  # a host
    | /\#[\w-]+                                                              # a chat's channel
    | [?&] (?:from|to|cc|bcc|name|user|smtp|mode|format|channel|region) = [^&]*
    | [?&] [\w+-]+ = (?=\$\{) | [/:@]
    """,
    re.VERBOSE,
)
_HOST = re.compile(r"(?:\w+://)?[^/?#]*")
_USUAL_PATH = re.compile(r"(?:/|api|openapi|openlineage|lineage|v\d|\$\{\w+\})*")
_LOGIN = re.compile(r"(?<=://)[^/?#]*@")
_SECRET_PARAMETER = re.compile(
    r"(?<=[?&#])[\w.-]*(?:token|secret|passw|pwd|key|sig|auth|credential|jwt)[\w.-]*=[^&#]*&?", re.IGNORECASE
)


def without_secrets(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Return a valid configuration, as it was written, without the values that may hold a secret."""
    public = dict(raw)
    if owners := raw.get("owners"):
        public["owners"] = {name: owner and _public_owner(owner) for name, owner in owners.items()}
    if consumers := raw.get("consumers"):
        public["consumers"] = {
            name: {**consumer, "url": public_link(str(consumer["url"]))}
            if consumer and consumer.get("url")
            else consumer
            for name, consumer in consumers.items()
        }
    if page_url := raw.get("page_url"):
        public["page_url"] = public_link(str(page_url))
    if endpoint := (raw.get("openlineage") or {}).get("url"):
        public["openlineage"] = {**raw["openlineage"], "url": public_endpoint(endpoint.strip())}
    return public


def public_addresses(addresses: Iterable[str]) -> dict[str, str]:
    """Map each of one owner's addresses to the form that the store may hold.

    Any part of an address can be its secret. So an address is kept only if it has a variable, and all the rest of it
    is of a kind that is public.

    >>> list(public_addresses(["${MAIL_URL}", "slack://T1/B2/secret"]).values())
    ['${MAIL_URL}', 'slack://(withheld 2)']
    """
    public = {}
    for position, address in enumerate(dict.fromkeys(addresses), 1):
        scheme = found[0] if (found := _SCHEME.match(address)) else ""
        is_public = "${" in address and not _PUBLIC_PART.sub("", address)
        public[address] = address if is_public else f"{scheme}{_WITHHELD} {position})"
    return public


def public_link(url: str) -> str:
    """Return a link without its login and without the parameters that are named like credentials.

    >>> public_link("https://ann:secret@bi.example.com/board?id=7&access_token=secret")
    'https://bi.example.com/board?id=7'
    """
    return _SECRET_PARAMETER.sub("", _LOGIN.sub("", url)).rstrip("?&#")


def is_withheld(text: str) -> bool:
    """Return whether this is, or quotes, the store's placeholder for an address."""
    return _WITHHELD in text


def _public_owner(owner: Mapping[str, Any]) -> dict[str, Any]:
    written = {key: owner[key] for key in _ADDRESS_KEYS if owner.get(key)}
    lists = {key: [value] if isinstance(value, str) else value for key, value in written.items()}
    public = public_addresses(str(address).strip() for addresses in lists.values() for address in addresses)
    return {**owner, **{key: [public[str(each).strip()] for each in addresses] for key, addresses in lists.items()}}


def public_endpoint(url: str) -> str:
    """Return an OpenLineage address without its path, unless the path is a usual one."""
    path = _HOST.sub("", url, count=1)
    return url if _USUAL_PATH.fullmatch(path) else f"{url.removesuffix(path)}/{_WITHHELD})"
