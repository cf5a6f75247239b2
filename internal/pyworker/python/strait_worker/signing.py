"""A key pair in place of the master's. Vault's modules sign a request with it, which their own runner then verifies."""

import contextlib
import os
import tempfile

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def make_keys(pki_dir: str) -> None:
    """Other workers may be doing the same, so each file appears whole, and the first to appear stays."""
    private, public = os.path.join(pki_dir, "master.pem"), os.path.join(pki_dir, "master.pub")
    if os.path.exists(public):
        return
    os.makedirs(pki_dir, exist_ok=True)
    pem = serialization.Encoding.PEM
    made = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    create(private, made.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()))
    with open(private, "rb") as file:
        kept = serialization.load_pem_private_key(file.read(), None)
    create(public, kept.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))


def create(path: str, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path)) as file, contextlib.suppress(FileExistsError):
        file.write(content)
        file.flush()
        os.link(file.name, path)
