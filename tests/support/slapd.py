"""OpenLDAP on loopback, with LDAPS and StartTLS."""

import ldap3

from tests.support.servers import LOOPBACK, Server, is_listening, program
from worker.cli.demo import free_port
from worker.web.directory import VerifiedTls

BASE = "dc=example,dc=org"
ROOT, SECRET = f"cn=root,{BASE}", "the service's password"
# With `bind_anon_dn`, an empty password succeeds, as it does in Active Directory.
CONFIG = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
attributetype (1.2.840.113556.1.4.8 NAME 'userAccountControl' SYNTAX 1.3.6.1.4.1.1466.115.121.1.27)
attributetype (1.2.840.113556.1.4.159 NAME 'accountExpires' SYNTAX 1.3.6.1.4.1.1466.115.121.1.27)
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile {certificate}
TLSCertificateKeyFile {key}
database mdb
dbnosync
directory {folder}
suffix "{base}"
rootdn "{root}"
rootpw "{secret}"
access to * by anonymous auth by users read
"""


class Slapd(Server):
    def __init__(self, ca, certificate, key):
        super().__init__()
        self.ca, self.plain_port = ca, free_port()
        self.url = f"ldaps://{LOOPBACK}:{self.port}"
        self.plain_url = f"ldap://{LOOPBACK}:{self.plain_port}"
        names = {"base": BASE, "root": ROOT, "secret": SECRET}
        config = CONFIG.format(certificate=certificate, key=key, folder=self.folder, **names)
        (self.folder / "slapd.conf").write_text(config)

    def command(self):
        urls = f"{self.url} {self.plain_url}"
        return [program("slapd"), "-d", "0", "-f", "slapd.conf", "-h", urls]

    def is_ready(self):
        return super().is_ready() and is_listening(self.plain_port)

    def as_root(self):
        server = ldap3.Server(self.url, tls=VerifiedTls(self.ca), get_info=ldap3.NONE)
        return ldap3.Connection(server, ROOT, SECRET, raise_exceptions=True)
