"""Scripted Bedrock and Vertex. They check credentials with code of their own, written from the clouds' rules."""

import base64
import hashlib
import hmac
import json
import re
import struct
import time
import zlib
from functools import cache, reduce
from urllib.parse import parse_qs, quote

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from google.auth import jwt

from tests.scripted_model import Fail, Raw, ScriptedModel

AWS = {"AWS_ACCESS_KEY_ID": "AKIDSCRIPTED", "AWS_SECRET_ACCESS_KEY": "scripted/secret+0123456789"}
BEARER, TOKEN = "scripted-bedrock-bearer", "ya29.scripted-access-token"
ARN = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc"


def aws_frame(payload, **headers):
    head = b"".join(
        struct.pack(f"!B{len(name) + 1}sBH", len(name) + 1, f":{name}".replace("_", "-").encode(), 7, len(value))
        + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack("!II", 16 + len(head) + len(body := json.dumps(payload).encode()), len(head))
    frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + head + body
    return frame + struct.pack("!I", zlib.crc32(frame))


class Bedrock(ScriptedModel):
    def env(self):
        own = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": self.url, "AWS_REGION": "eu-west-1"}
        return own | AWS | {"CLAUDE_MODEL": ARN}

    def next_step(self, request):
        if request.headers.get("authorization") != f"Bearer {BEARER}" and not self._signed(request):
            return Fail(403, f"The signature does not match. The canonical request was {request.headers}")
        if request.body.get("anthropic_version") != "bedrock-2023-05-31" or {"model", "stream"} & set(request.body):
            return Fail(400, "Malformed input request")
        return super().next_step(request)

    def _signed(self, request):
        shape = r"AWS4-HMAC-SHA256 Credential=AKIDSCRIPTED/(\d{8}/eu-west-1/bedrock/aws4_request), "
        shape += r"SignedHeaders=(\S+), Signature=(\w+)"
        if not (found := re.fullmatch(shape, request.headers.get("authorization", ""))):
            return False
        scope, names, signature = found.groups()
        headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
        canonical = ["POST", quote(request.path), "", headers, names, hashlib.sha256(request.raw).hexdigest()]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
        secret = f"AWS4{AWS['AWS_SECRET_ACCESS_KEY']}".encode()
        expected = reduce(
            lambda key, part: hmac.digest(key, part.encode(), "sha256"), [*scope.split("/"), text], secret
        )
        must_sign = {"host", *(name for name in request.headers if name.startswith("x-amz-"))}
        return expected.hex() == signature and must_sign <= set(names.split(";"))

    def streaming(self, request):
        return request.path.endswith("/invoke-with-response-stream")

    def framed(self, request, events):
        chunks = [{"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abc"} for event in events]
        frames = [aws_frame(chunk, event_type="chunk", message_type="event") for chunk in chunks]
        return "application/vnd.amazon.eventstream", frames


@cache
def rsa_key(owner):
    return rsa.generate_private_key(65537, 2048)


class Vertex(ScriptedModel):
    grants, lifetime = 0, 3599

    def account(self, owner="ours", **changes):
        pem = rsa_key(owner).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        fields = {"type": "service_account", "project_id": "perf", "private_key_id": "k1", "private_key": pem}
        return json.dumps(
            fields | {"client_email": "smp@perf.invalid", "token_uri": self.url + "/token"} | changes, indent=2
        )

    def env(self, folder, **changes):
        (folder / "key.json").write_text(self.account(**changes), encoding="utf-8-sig", newline="\r\n")
        own = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_BASE_URL": self.url, "CLOUD_ML_REGION": "us-east5"}
        return own | {
            "SMARTPERFETTO_VERTEX_KEY_FILE": str(folder / "key.json"),
            "CLAUDE_MODEL": "claude-haiku-4-5@20251001",
        }

    def next_step(self, request):
        if request.path == "/token":
            return self._grant(parse_qs(request.raw.decode()))
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Fail(401, "Request had invalid authentication credentials.")
        if request.body.get("anthropic_version") != "vertex-2023-10-16" or "model" in request.body:
            return Fail(400, "Malformed request")
        return super().next_step(request)

    def _grant(self, form):
        public = rsa_key("ours").public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        try:
            claims = jwt.decode(form["assertion"][0], {"k1": public}, audience="https://oauth2.googleapis.com/token")
        except ValueError:
            return Fail(400, "Invalid JWT Signature.")
        assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
        assert (claims["iss"], claims["scope"]) == (
            "smp@perf.invalid",
            "https://www.googleapis.com/auth/cloud-platform",
        )
        assert claims["exp"] <= time.time() + 3600
        self.grants += 1
        return Raw([json.dumps({"access_token": TOKEN, "expires_in": self.lifetime}).encode()], "application/json")
