"""A throwaway certificate authority, made with the openssl program."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path


def _openssl(*args):
    subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True)


@dataclass
class Identity:
    cert: Path
    key: Path

    @classmethod
    def make(cls, folder, name, authority=None):
        """Without an authority, it is one. Otherwise it is valid for 127.0.0.1."""
        made = cls(folder / f"{name}.crt", folder / f"{name}.key")
        request = ["req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        if authority:
            request += ["-CA", authority.cert, "-CAkey", authority.key]
            request += ["-addext", "subjectAltName=IP:127.0.0.1"]
            request += ["-addext", "basicConstraints=CA:FALSE"]
        else:
            request += ["-addext", "keyUsage=keyCertSign"]
        _openssl(*request, "-subj", f"/CN={name}", "-out", made.cert, "-keyout", made.key)
        return made

    def trusted(self, client=None):
        """A context that trusts this authority alone, and shows `client` if asked."""
        context = ssl.create_default_context(cafile=self.cert)
        if client:
            context.load_cert_chain(client.cert, client.key)
        return context
