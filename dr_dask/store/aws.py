"""Where S3 is and who is asking, as botocore, and so every AWS tool, reads it from the machine."""

import os
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from obstore.store import S3Store

from dr_dask.errors import InputError

if TYPE_CHECKING:
    from obstore.store import S3Credential

SILENCE_SECONDS = 15
"""A connection that says nothing for this long has failed."""
REQUEST_SECONDS = 60
_SECOND = timedelta(seconds=1)


class Account:
    """`client` is botocore's. obstore is many times faster, but reads no profile and refuses odd keys."""

    def __init__(self) -> None:
        session = botocore.session.Session()
        self._credentials = session.get_credentials()
        config = Config(
            connect_timeout=SILENCE_SECONDS,
            read_timeout=SILENCE_SECONDS,
            retries={"total_max_attempts": 1},
            signature_version="s3v4" if self._credentials else UNSIGNED,  # then buckets must be public
        )
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        endpoint = os.environ.get("AWS_ENDPOINT") or None  # obstore's own name for it
        self.client = session.create_client("s3", region, endpoint_url=endpoint, config=config)
        self.bucket = cache(self._bucket)

    def _bucket(self, name: str, is_upload: bool) -> S3Store:
        """The service is silent for as long as an upload takes."""
        signing: Any = {"credential_provider": self._keys} if self._credentials else {"skip_signature": True}
        return S3Store(
            name,
            endpoint=self.client.meta.endpoint_url,
            region=self.client.meta.region_name,
            client_options={
                "allow_http": True,  # only if the endpoint says so
                "read_timeout": (REQUEST_SECONDS if is_upload else SILENCE_SECONDS) * _SECOND,
                "timeout": REQUEST_SECONDS * _SECOND,
            },
            retry_config={"max_retries": 5, "retry_timeout": 3 * _SECOND},
            **signing,
        )

    def _keys(self) -> "S3Credential":
        """Only botocore knows when temporary keys run out, so it is asked again every second."""
        keys = self._credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _SECOND,
        }


def account() -> Account:
    try:
        return _account(tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "HOME"))))
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"Cannot load the AWS settings: {error}") from None


@lru_cache(maxsize=1)
def _account(environment: tuple[tuple[str, str], ...]) -> Account:
    return Account()
