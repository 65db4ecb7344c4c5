"""An authority, and folders of its certificates laid out as a mounted Secret."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, name):
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _name(name)
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = self._sign(self._name, self._key, constraints)

    def issue(self, directory: Path, *, trusting=None, name="leaf") -> Path:
        """Write a certificate for 127.0.0.1, good for both ends, over whatever the folder held."""
        key = ec.generate_private_key(ec.SECP256R1())
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        directory.mkdir(exist_ok=True)
        (directory / "tls.crt").write_bytes(self._sign(_name(name), key, loopback))
        (directory / "ca.crt").write_bytes((trusting or self).pem)
        (directory / "tls.key").write_bytes(key.private_bytes(_PEM, *plain))
        return directory

    def _sign(self, subject, key, extension) -> bytes:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )


def _name(text):
    return x509.Name.from_rfc4514_string(f"CN={text}")


def http_context(directory: Path, *, anonymous=False) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(directory / "ca.crt")
    if not anonymous:
        context.load_cert_chain(directory / "tls.crt", directory / "tls.key")
    return context


def grpc_credentials(directory: Path, *, anonymous=False) -> grpc.ChannelCredentials:
    names = ["ca.crt"] if anonymous else ["ca.crt", "tls.key", "tls.crt"]
    return grpc.ssl_channel_credentials(*((directory / name).read_bytes() for name in names))
