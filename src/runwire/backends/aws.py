"""AWS request signing, for Bedrock without an API key."""

import asyncio
import re

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError

from runwire.backends.settings import ConfigError
from runwire.model.errors import RunFailure


class Signer:
    def __init__(self, url: str, region: str | None) -> None:
        self._session = botocore.session.get_session()
        in_url = re.search(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.", url)
        self._region = region or (in_url[1] if in_url else self._session.get_config_variable("region"))
        if not self._region:
            raise ConfigError("the AWS region is not in the URL. Set `region`, or AWS_DEFAULT_REGION.")

    async def sign(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        try:
            return await asyncio.to_thread(self._sign, url, headers, body)  # refreshing credentials blocks
        except (BotoCoreError, ClientError) as error:
            message = "runwire has no usable AWS credentials for the backend."
            raise RunFailure("upstream_auth", message, cause=str(error)) from None

    def _sign(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        credentials = self._session.get_credentials()
        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(credentials and credentials.get_frozen_credentials(), "bedrock", self._region).add_auth(request)
        return dict(request.headers.items())
