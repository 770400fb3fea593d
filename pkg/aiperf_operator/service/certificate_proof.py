"""Lets the holder of a Kubernetes client certificate prove it in a header.

TLS ends at the apiserver's service proxy, so the service never sees the certificate there. The holder signs
a time instead. The proof is good for a few minutes, and for nothing but this service.
"""

from base64 import b64decode, b64encode

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from aiperf_operator.api.names import RESULTS_AUDIENCE
from controller_runtime import Object

SCHEME = "Certificate "
GOOD_SECONDS = 300  # either way, since clocks differ
_CLIENT_USES = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}


class BadProof(Exception): ...


def sign(certificate_pem: bytes, key_pem: bytes, now: float) -> str | None:
    """The header's value, or None for a type of key that Kubernetes does not take."""
    certificate = x509.load_pem_x509_certificate(certificate_pem).public_bytes(serialization.Encoding.DER)
    key, message = serialization.load_pem_private_key(key_pem, None), _message(int(now))
    if isinstance(key, rsa.RSAPrivateKey):
        signature = key.sign(message, padding.PKCS1v15(), hashes.SHA256())
    elif isinstance(key, ec.EllipticCurvePrivateKey):
        signature = key.sign(message, ec.ECDSA(hashes.SHA256()))
    elif isinstance(key, ed25519.Ed25519PrivateKey):
        signature = key.sign(message)
    else:
        return None
    return f"{SCHEME}{b64encode(certificate).decode()}.{int(now)}.{b64encode(signature).decode()}"


def verify(proof: str, authorities: list[x509.Certificate], now: float) -> Object:
    """The `UserInfo` that the apiserver would give this certificate."""
    try:
        encoded, signed_at, signature = proof.removeprefix(SCHEME).split(".")
        certificate = x509.load_der_x509_certificate(b64decode(encoded))
        if not any(_issued(each, certificate) and _current(each, now) for each in authorities):
            raise BadProof("the cluster's client CA did not issue your certificate")
        _check_signature(certificate, b64decode(signature), _message(int(signed_at)))
        if abs(int(now) - int(signed_at)) > GOOD_SECONDS:
            raise BadProof(f"your clock and the cluster's differ by more than {GOOD_SECONDS} s")
    except (ValueError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise BadProof("the proof of your certificate is malformed, or not signed with its key") from error
    if not _current(certificate, now):
        raise BadProof("your certificate has expired, or is not valid yet")
    uses = [each.value for each in certificate.extensions if isinstance(each.value, x509.ExtendedKeyUsage)]
    names, groups = (
        [str(each.value) for each in certificate.subject.get_attributes_for_oid(oid)]
        for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
    )
    if not names or not all(_CLIENT_USES.intersection(each) for each in uses):
        raise BadProof("your certificate is not one for a client")
    return {"username": names[-1], "groups": [*groups, "system:authenticated"]}


def _message(signed_at: int) -> bytes:
    return f"{RESULTS_AUDIENCE} certificate proof v1 {signed_at}".encode()


def _current(certificate: x509.Certificate, now: float) -> bool:
    return certificate.not_valid_before_utc.timestamp() <= now <= certificate.not_valid_after_utc.timestamp()


def _issued(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _check_signature(certificate: x509.Certificate, signature: bytes, message: bytes) -> None:
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
    elif isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
    elif isinstance(key, ed25519.Ed25519PublicKey):
        key.verify(signature, message)
    else:
        raise InvalidSignature
