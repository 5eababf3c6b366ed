"""Certificates and logins for a broker with the listeners MUTUAL and LOGIN."""

import json
import time
from base64 import urlsafe_b64encode

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

USER, PASSWORD = "ada", "correct-horse"
LOGIN = {"sasl_username": USER, "sasl_password": PASSWORD}
LIMITED_USER = "bob"
LISTENERS = {"MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
MODULES = "org.apache.kafka.common.security"


def oauth_token(life_s):
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 120, "exp": time.time() + life_s}
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def in_one_line(pem):
    return pem.decode().replace("\n", "\\n")


def as_pkcs8(key_pem):
    """The only form of key that Kafka reads."""
    key = load_pem_private_key(key_pem, password=None)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def secure(folder):
    """Returns the broker's properties, and the paths of a client's TLS files."""
    authority = trustme.CA()
    server, client = (authority.issue_cert(name) for name in ("127.0.0.1", "ada"))
    files = {
        "tls_ca": authority.cert_pem,
        "tls_cert": client.cert_chain_pems[0],
        "tls_key": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(folder / name)
    paths = {name: str(folder / name) for name in files}
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": in_one_line(as_pkcs8(server.private_key_pem.bytes())),
        "ssl.keystore.certificate.chain": in_one_line(server.cert_chain_pems[0].bytes()),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": in_one_line(authority.cert_pem.bytes()),
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}" '
            f'user_{LIMITED_USER}="{PASSWORD}";'
        ),
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        # Kafka's own validator for tests takes unsigned tokens, and checks their times and subject.
        "listener.name.login.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    return properties, paths
