"""obstore's settings for each cloud. It reads most variables itself; these are the others."""

from __future__ import annotations

import configparser
import json
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

from ...urls import Url

_AWS_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_AWS_ROLES = ("AWS_WEB_IDENTITY_", "AWS_CONTAINER_CREDENTIALS_")
_AWS_ANY_REGION = "https://s3.amazonaws.com"
_REGION_SECONDS = 10
_AZURE_FIELDS = {
    "AccountName": "account_name",
    "AccountKey": "account_key",
    "SharedAccessSignature": "sas_key",
    "BlobEndpoint": "endpoint",
}

Environment = Mapping[str, str]


def variables() -> tuple[tuple[str, str], ...]:
    """All that the settings depend on."""
    starts = ("AWS_", "AZURE_", "GOOGLE_", "GS_", "STORAGE_EMULATOR_")
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(starts))


def settings(url: Url, env: Environment) -> dict[str, Any]:
    found = {"s3": _s3, "gs": _gs, "az": _az}[url.scheme](url, env)
    return {key: value for key, value in found.items() if value}


def _is_on(env: Environment, name: str, default: str = "") -> bool:
    return env.get(name, default).lower() in ("1", "yes", "true", "on")


def _s3(url: Url, env: Environment) -> dict[str, Any]:
    endpoint = env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL")
    if not endpoint and (endpoint := env.get("AWS_S3_ENDPOINT")) and "://" not in endpoint:
        endpoint = f"{'https' if _is_on(env, 'AWS_HTTPS', 'yes') else 'http'}://{endpoint}"
    if endpoint and not Url.parse(endpoint):
        raise OSError("AWS_ENDPOINT_URL has to begin with https:// or http://")
    found: dict[str, Any] = {"endpoint": endpoint and endpoint.rstrip("/")}
    if _is_on(env, "AWS_NO_SIGN_REQUEST") or _is_on(env, "AWS_SKIP_SIGNATURE"):
        found["skip_signature"] = True
    elif "AWS_ACCESS_KEY_ID" not in env and not any(name.startswith(_AWS_ROLES) for name in env):
        found |= (keys := _aws_profile(env))
        if not keys and _is_on(env, "AWS_EC2_METADATA_DISABLED"):
            raise OSError(no_credentials(url))
    if not endpoint and {"AWS_ENDPOINT", "AWS_REGION", "AWS_DEFAULT_REGION"}.isdisjoint(env):
        found["region"] = _region_of(url.host)
    return found


def _aws_profile(env: Environment) -> dict[str, str]:
    profiles, name = configparser.RawConfigParser(strict=False), env.get("AWS_PROFILE", "default")
    path = os.path.expanduser(env.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
    try:
        profiles.read(path)
    except configparser.Error:  # whose message would quote a key
        raise OSError(f"{path} is malformed") from None
    return {key: profiles[name][key] for key in _AWS_KEYS if profiles.has_option(name, key)}


def _region_of(bucket: str) -> str | None:
    """AWS names it in any reply, also a refusal. obstore does not follow a bucket to its region."""
    request = urllib.request.Request(f"{_AWS_ANY_REGION}/{bucket}", method="HEAD")
    try:
        reply = urllib.request.urlopen(request, timeout=_REGION_SECONDS)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    except OSError:
        return None
    with reply:
        return reply.headers.get("x-amz-bucket-region")


def _gs(url: Url, env: Environment) -> dict[str, Any]:
    if emulator := env.get("STORAGE_EMULATOR_HOST"):
        blank = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        address = emulator if "://" in emulator else f"http://{emulator}"
        account = {**blank, "gcs_base_url": address.rstrip("/"), "disable_oauth": True}
        return {"service_account_key": json.dumps(account)}
    return {"skip_signature": _is_on(env, "GS_NO_SIGN_REQUEST")}


def _az(url: Url, env: Environment) -> dict[str, Any]:
    found: dict[str, Any] = {
        "account_name": env.get("AZURE_STORAGE_ACCOUNT"),
        "account_key": env.get("AZURE_STORAGE_KEY"),
        "skip_signature": _is_on(env, "AZURE_NO_SIGN_REQUEST"),
    }
    for field in env.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"):
        name, _, value = field.partition("=")
        if name in _AZURE_FIELDS:
            found[_AZURE_FIELDS[name]] = value
    return found | ({"sas_key": url.query} if url.query else {})


def no_credentials(url: Url) -> str:
    keys, unsigned = {
        "s3": ("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS"),
        "gs": ("GOOGLE_APPLICATION_CREDENTIALS", "GS"),
        "az": ("AZURE_STORAGE_CONNECTION_STRING", "AZURE"),
    }[url.scheme]
    advice = f"set {keys}, or for public data {unsigned}_NO_SIGN_REQUEST=YES"
    return f"no credentials were found; {advice}"
