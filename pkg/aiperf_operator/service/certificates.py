"""The service's own certificate authority, so that TLS needs nothing of the cluster.

Its key stays in a Secret, and its certificate is published in a ConfigMap of the same name. A renewed
certificate has the same key and subject, so a pod that was given an earlier one goes on trusting the service.
"""

import asyncio
import ssl
import tempfile
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

import structlog
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from aiperf_operator.api.names import RESULTS_SERVICE, RESULTS_TLS
from aiperf_operator.service.trust import AUTHORITY_FIELD
from controller_runtime import Client, Key
from controller_runtime.errors import KubernetesError
from controller_runtime.kinds import CONFIG_MAP, SECRET

log = structlog.get_logger()

KEY_FIELD = "ca.key"
AUTHORITY_LIFE = timedelta(days=3650)  # it is renewed halfway
SERVING_LIFE = timedelta(days=90)
CLOCKS_DIFFER = timedelta(days=1)
RENEW_SECONDS, RETRY_SECONDS = 3600, 3
_AUTHORITY = x509.Name.from_rfc4514_string(f"CN={RESULTS_SERVICE} CA")
_PEM = serialization.Encoding.PEM


class BadKey(Exception): ...


class Certificates:
    """config/results/tls.yaml makes both objects, empty, and lets us change them and no others."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ready = asyncio.Event()
        self._client = client
        self._key = Key(namespace, RESULTS_TLS)

    async def keep_renewed(self) -> None:
        """Runs for ever."""
        while True:
            try:
                await self.renew(datetime.now(UTC))
            except (KubernetesError, BadKey) as error:
                log.error("Cannot make the TLS certificate", secret="/".join(self._key), error=str(error))
                await asyncio.sleep(RETRY_SECONDS)
            else:
                await asyncio.sleep(RENEW_SECONDS)

    async def renew(self, now: datetime) -> None:
        key = await self._authority_key()
        published = await self._client.get(CONFIG_MAP, self._key)
        if not _is_good((published.get("data") or {}).get(AUTHORITY_FIELD, ""), key, now):
            authority = _authority(key, now).public_bytes(_PEM).decode()
            await self._client.patch(CONFIG_MAP, published, {"data": {AUTHORITY_FIELD: authority}})
        own_key = ec.generate_private_key(ec.SECP256R1())
        with tempfile.NamedTemporaryFile(buffering=0) as pair:  # OpenSSL takes them only from a file
            pair.write(_serving(own_key, key, self._key.namespace, now).public_bytes(_PEM) + _pem(own_key))
            self.context.load_cert_chain(pair.name)
        self.ready.set()

    async def _authority_key(self) -> ec.EllipticCurvePrivateKey:
        secret = await self._client.get(SECRET, self._key)
        if stored := (secret.get("data") or {}).get(KEY_FIELD):
            with suppress(ValueError, TypeError):
                found = serialization.load_pem_private_key(b64decode(stored), None)
                if isinstance(found, ec.EllipticCurvePrivateKey):
                    return found
            raise BadKey(f"its {KEY_FIELD} is no elliptic-curve key in PEM; remove it to get a new one")
        key = ec.generate_private_key(ec.SECP256R1())
        await self._client.patch(
            SECRET, secret, {"data": {KEY_FIELD: b64encode(_pem(key)).decode()}}, lock=True
        )
        return key


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _is_good(published: str, key: ec.EllipticCurvePrivateKey, now: datetime) -> bool:
    try:
        authority = x509.load_pem_x509_certificate(published.encode())
    except ValueError:
        return False
    is_ours = (authority.subject, authority.public_key()) == (_AUTHORITY, key.public_key())
    return (
        is_ours and authority.not_valid_before_utc < now < authority.not_valid_after_utc - AUTHORITY_LIFE / 2
    )


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        _AUTHORITY, subject, key.public_key(), x509.random_serial_number(), now - CLOCKS_DIFFER, now + life
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _authority(key: ec.EllipticCurvePrivateKey, now: datetime) -> x509.Certificate:
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    return (
        _draft(_AUTHORITY, key, now, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )


def _serving(
    key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey, namespace: str, now: datetime
) -> x509.Certificate:
    domains = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.cluster.local")
    hosts: list[x509.GeneralName] = [x509.DNSName(RESULTS_SERVICE + domain) for domain in domains]
    hosts += [x509.DNSName("localhost"), x509.IPAddress(IPv4Address("127.0.0.1"))]  # for a port-forward
    return (
        _draft(x509.Name.from_rfc4514_string(f"CN={RESULTS_SERVICE}"), key, now, SERVING_LIFE)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
