"""Find the endpoint and the credentials for each cloud, where obstore does not find them itself."""

from __future__ import annotations

import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any

from ... import extras
from ...urls import Url, scrubbed

_USUAL_S3_ENDPOINT = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")
# obstore may reuse AWS keys for this long before it asks for them again. That is safe, since
# botocore renews any keys that would expire sooner than this.
_KEYS_LAST = timedelta(minutes=10)
_REGION_SECONDS = 10
_AZURE_FIELDS = {
    *("accountname", "accountkey", "sharedaccesssignature", "usedevelopmentstorage"),
    *("blobendpoint", "defaultendpointsprotocol", "endpointsuffix"),
}
_AZURE_IDENTITIES = (  # obstore finds the identities in these variables by itself.
    *("AZURE_CLIENT_ID", "AZURE_USE_AZURE_CLI", "AZURE_STORAGE_TOKEN", "AZURE_STORAGE_SAS_KEY"),
    *("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY"),
)
_ONLY_FOR_GDAL = ("CPL_GS_ENDPOINT", "GS_ACCESS_KEY_ID", "GS_OAUTH2_", "CPL_GS_CREDENTIALS_FILE")
_AWS_FILES = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
}

Environment = Mapping[str, str]
Variables = tuple[tuple[str, str], ...]


def variables() -> Variables:
    """Return the environment variables that the settings depend on."""
    starts = ("AWS_", "AZURE_", "CLOUDSDK_", "CPL_GS_", "GOOGLE_", "GS_", "STORAGE_EMULATOR_")
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(starts))


def settings(bucket: Url, given: Variables) -> dict[str, Any]:
    """Return the keyword arguments for obstore's store."""
    paths = (os.path.expanduser(dict(given).get(*file)) for file in _AWS_FILES.items())
    dates = tuple(os.path.exists(path) and os.path.getmtime(path) for path in paths)
    return dict(_settings(bucket, given, dates))


@lru_cache
def _settings(bucket: Url, given: Variables, file_dates: object) -> dict[str, Any]:
    """Return the endpoint, credentials and other options with which obstore opens `bucket`.

    A login can take seconds, so the result is cached until the environment variables (`given`) or
    the modification times of AWS's credential files (`file_dates`) change.
    """
    env = {name: value for name, value in given if value}
    options = {"s3": _s3, "gs": _gs, "az": _az}[bucket.scheme](bucket, env)
    return {key: value for key, value in options.items() if value}


def _is_on(env: Environment, name: str, default: str = "") -> bool:
    return env.get(name, default).lower() in ("1", "yes", "true", "on")


def _s3(url: Url, env: Environment) -> dict[str, Any]:
    """Find the S3 settings in variables, profiles and roles with botocore, as AWS's CLI does."""
    session = extras.require("botocore.session", "a URL that begins with s3://").Session()
    import botocore.config

    # The first is GDAL's variable for the endpoint, and the second is obstore's.
    endpoint = env.get("AWS_S3_ENDPOINT") or env.get("AWS_ENDPOINT")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'https' if _is_on(env, 'AWS_HTTPS', 'yes') else 'http'}://{endpoint}"
    if env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL"):
        endpoint = None
    try:
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        region = env.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        client = session.create_client("s3", region, endpoint_url=endpoint, config=unsigned)
        options = {"endpoint": (endpoint := client.meta.endpoint_url.rstrip("/")), "region": region}
        if bundle := session.get_config_variable("ca_bundle"):
            options["client_options"] = {"root_certificate": Path(bundle).read_bytes()}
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
    """Return a function that gives current AWS keys.

    obstore's own provider for boto3 would keep keys for 30 minutes, even after they expire.
    """
    # The machine's IAM role is of no use with a server other than AWS.
    if ".amazonaws.com" not in endpoint:
        session.get_component("credential_provider").remove("iam-role")
    if not (credentials := session.get_credentials()):
        raise OSError(no_credentials(url))

    def keys() -> dict[str, Any]:
        now = credentials.get_frozen_credentials()
        pair = {"access_key_id": now.access_key, "secret_access_key": now.secret_key}
        return pair | {"token": now.token, "expires_at": datetime.now(timezone.utc) + _KEYS_LAST}

    # Fetch the keys once now, so that an expired login fails during setup and not inside a request.
    keys()
    return keys


def _region_of(endpoint: str, bucket: str) -> str | None:
    """Ask AWS for a bucket's region, which it names even in a refusal.

    Return None on failure. obstore does not follow redirects to another region.
    """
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
    if _is_on(env, "GS_NO_SIGN_REQUEST") and "CPL_GS_ENDPOINT" not in env:
        return {"skip_signature": True}
    if name := next((name for name in env if name.startswith(_ONLY_FOR_GDAL)), None):
        raise OSError(
            f"{name} is a setting of GDAL that is not honoured; unset it, and use "
            "GOOGLE_APPLICATION_CREDENTIALS or STORAGE_EMULATOR_HOST"
        )
    if "CLOUDSDK_CONFIG" in env and "GOOGLE_APPLICATION_CREDENTIALS" not in env:
        login = Path(env["CLOUDSDK_CONFIG"], "application_default_credentials.json")
        return {"application_credentials": str(login)}
    return {}


def _az(url: Url, env: Environment) -> dict[str, Any]:
    """Return the Azure settings: from the URL's signature, the connection string or variables."""
    fields = _connection_string(env) or {
        "accountname": env.get("AZURE_STORAGE_ACCOUNT", ""),
        "accountkey": env.get("AZURE_STORAGE_KEY", ""),
        "sharedaccesssignature": env.get("AZURE_STORAGE_SAS_TOKEN", ""),
        "blobendpoint": env.get("AZURE_STORAGE_SERVICE_ENDPOINT")
        or env.get("AZURE_STORAGE_ENDPOINT", ""),
    }
    if _is_on(fields, "usedevelopmentstorage"):
        return {"use_emulator": True}
    account, endpoint = fields.get("accountname"), fields.get("blobendpoint", "").rstrip("/")
    if account and not endpoint and fields.keys() & {"endpointsuffix", "defaultendpointsprotocol"}:
        scheme = fields.get("defaultendpointsprotocol", "https").lower()
        endpoint = f"{scheme}://{account}.blob.{fields.get('endpointsuffix', 'core.windows.net')}"
    options: dict[str, Any] = {"account_name": account, "endpoint": endpoint}
    signature, key = url.query or fields.get("sharedaccesssignature"), fields.get("accountkey")
    if signature or _is_on(env, "AZURE_NO_SIGN_REQUEST"):
        # obstore requires an account name, although only a key makes use of it.
        options["account_name"] = account or (endpoint and "unnamed")
    # Pass the signature or key through `credential_provider`, since obstore prefers that to any
    # other credentials that it finds in environment variables.
    if signature and (url.query or not _is_on(env, "AZURE_NO_SIGN_REQUEST")):
        options["credential_provider"] = lambda: {
            "sas_token": signature.lstrip("?"),
            "expires_at": None,
        }
    elif _is_on(env, "AZURE_NO_SIGN_REQUEST"):
        options["skip_signature"] = True
    elif key:
        options["credential_provider"] = lambda: {"access_key": key, "expires_at": None}
    elif endpoint and ".blob.core." not in endpoint and env.keys().isdisjoint(_AZURE_IDENTITIES):
        # The machine's managed identity is of no use with an emulator.
        raise OSError(no_credentials(url))
    return options


def _connection_string(env: Environment) -> dict[str, str]:
    """Parse Azure's connection string into a dict with lower-case keys."""
    parts = filter(None, map(str.strip, env.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")))
    fields = {name.lower(): value for name, _, value in (part.partition("=") for part in parts)}
    if not all(name in _AZURE_FIELDS or name.endswith("endpoint") for name in fields):
        raise OSError("AZURE_STORAGE_CONNECTION_STRING has a field that is unknown or not honoured")
    return fields


def no_credentials(url: Url) -> str:
    keys, unsigned = {
        "s3": ("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS"),
        "gs": ("GOOGLE_APPLICATION_CREDENTIALS", "GS"),
        "az": ("AZURE_STORAGE_CONNECTION_STRING", "AZURE"),
    }[url.scheme]
    advice = f"set {keys}, or for public data {unsigned}_NO_SIGN_REQUEST=YES"
    return f"no credentials were found; {advice}"
