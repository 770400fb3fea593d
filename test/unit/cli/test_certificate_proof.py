import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.service.certificate_proof import SCHEME, BadProof, sign, verify
from test.utils.certificates import Authority, key_pem, new_key

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


@pytest.mark.parametrize(
    "make_key", [new_key, ed25519.Ed25519PrivateKey.generate, lambda: rsa.generate_private_key(65537, 2048)]
)
def test_a_proof_names_the_user_and_the_groups(make_key):
    authority, now = Authority(), time.time()
    proof = sign(*authority.issue("CN=user,O=team", key=make_key()), now)
    assert verify(proof, [Authority().certificate, authority.certificate], now + 200) == {
        "username": "user",
        "groups": ["team", "system:authenticated"],
    }


@pytest.mark.parametrize(
    ("make", "age", "cause"),
    [
        (lambda ca: Authority().issue("CN=user"), 0, "did not issue"),
        (lambda ca: (ca.issue("CN=user")[0], key_pem(new_key())), 0, "not signed with its key"),
        (lambda ca: ca.issue("CN=user", days=-1), 0, "expired"),
        (lambda ca: ca.issue("CN=user", use=ExtendedKeyUsageOID.SERVER_AUTH), 0, "not one for a client"),
        (lambda ca: ca.issue("O=team"), 0, "not one for a client"),
        (lambda ca: ca.issue("CN=user"), 302, "clock"),
        (lambda ca: ca.issue("CN=user"), -302, "clock"),
    ],
)
def test_what_the_apiserver_would_refuse_is_refused(make, age, cause):
    authority, now = Authority(), time.time()
    with pytest.raises(BadProof, match=cause):
        verify(sign(*make(authority), now - age), [authority.certificate], now)


@given(st.integers(len(SCHEME), 700), st.characters())
def test_a_damaged_proof_never_names_another_user(position, character):
    authority, now = Authority(), time.time()
    proof = sign(*authority.issue("CN=user"), now)
    try:
        user = verify(proof[:position] + character + proof[position + 1 :], [authority.certificate], now)
    except BadProof:
        return
    assert user["username"] == "user"
