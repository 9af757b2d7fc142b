"""Find the endpoint and the credentials for each cloud, where obstore does not find them itself."""

from __future__ import annotations

import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from ... import extras
from ...urls import Url, scrubbed

_USUAL_S3_ENDPOINT = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")
_KEYS_LAST = timedelta(minutes=10)  # botocore renews any keys that would expire sooner
_REGION_SECONDS = 10
_AZURE_FIELDS = {
    "AccountName": "account_name",
    "AccountKey": "account_key",
    "SharedAccessSignature": "sas_key",
    "BlobEndpoint": "endpoint",
}

Environment = Mapping[str, str]


def variables() -> tuple[tuple[str, str], ...]:
    """Return the environment variables that the settings depend on."""
    starts = ("AWS_", "AZURE_", "GOOGLE_", "GS_", "STORAGE_EMULATOR_")
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(starts))


def settings(url: Url, env: Environment) -> dict[str, Any]:
    """Return the keyword arguments for obstore's store."""
    options = {"s3": _s3, "gs": _gs, "az": _az}[url.scheme](url, env)
    return {key: value for key, value in options.items() if value}


def _is_on(env: Environment, name: str, default: str = "") -> bool:
    return env.get(name, default).lower() in ("1", "yes", "true", "on")


def _s3(url: Url, env: Environment) -> dict[str, Any]:
    """botocore reads the variables, profiles and roles, as it does for the AWS command line."""
    session = extras.require("botocore.session", "a URL that begins with s3://").Session()
    import botocore.config

    endpoint = env.get("AWS_S3_ENDPOINT") or env.get("AWS_ENDPOINT")  # GDAL's name, and obstore's
    if endpoint and "://" not in endpoint:
        endpoint = f"{'https' if _is_on(env, 'AWS_HTTPS', 'yes') else 'http'}://{endpoint}"
    if env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL"):
        endpoint = None
    try:
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        region = env.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        client = session.create_client("s3", region, endpoint_url=endpoint, config=unsigned)
        options = {"endpoint": (endpoint := client.meta.endpoint_url.rstrip("/")), "region": region}
        if _is_on(env, "AWS_NO_SIGN_REQUEST") or _is_on(env, "AWS_SKIP_SIGNATURE"):
            options["skip_signature"] = True
        else:
            options["credential_provider"] = _aws_keys(url, session, endpoint)
    except (
        botocore.exceptions.BotoCoreError,
        botocore.exceptions.ClientError,
        ValueError,
    ) as error:
        raise OSError(f"the settings of AWS cannot be used: {scrubbed(str(error))}") from None
    if _USUAL_S3_ENDPOINT.fullmatch(endpoint):
        options |= {"endpoint": None, "region": _region_of(endpoint, url.host) or region}
    return options


def _aws_keys(url: Url, session: Any, endpoint: str) -> Callable[[], Any]:
    """obstore's own provider for boto3 would keep keys for 30 minutes, even past their end."""
    if ".amazonaws.com" not in endpoint:  # the machine's role means nothing to another server
        session.get_component("credential_provider").remove("iam-role")
    if not (credentials := session.get_credentials()):
        raise OSError(no_credentials(url))

    def keys() -> dict[str, Any]:
        now = credentials.get_frozen_credentials()
        pair = {"access_key_id": now.access_key, "secret_access_key": now.secret_key}
        return pair | {"token": now.token, "expires_at": datetime.now(timezone.utc) + _KEYS_LAST}

    keys()  # so that a login that has expired is reported here
    return keys


def _region_of(endpoint: str, bucket: str) -> str | None:
    """Ask AWS, which names the region even in a refusal. obstore does not follow a bucket there."""
    request = urllib.request.Request(f"{endpoint}/{bucket}", method="HEAD")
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
