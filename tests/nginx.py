"""Real nginx with the shipped site. Only its addresses and paths are changed."""

import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from processes import free_port, wait_for
from support import ROOT

_MAIN = """daemon off; pid nginx.pid; events {}
http {
    access_log off; include site.conf;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
}"""
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests -days 1 "
    "-addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
)


def find_nginx():
    return shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def nginx_before(upstream_url):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (folder := Path(name)).chmod(0o755)  # under root, its workers are another user
        port, site = free_port(), (ROOT / "deploy/nginx.conf").read_text()
        for shipped, own in {
            "127.0.0.1:8000": upstream_url.removeprefix("http://"),
            "listen 443": f"listen 127.0.0.1:{port}",
            "listen [::]": "# ",
            "/etc/letsencrypt/live/tokentell.example.com": name,
            "/var/log/nginx": name,
        }.items():
            site = site.replace(shipped, own)
        (folder / "site.conf").write_text(site)
        (folder / "nginx.conf").write_text(_MAIN)
        subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
        with subprocess.Popen([find_nginx(), "-p", name, "-c", "nginx.conf", "-e", "error.log"]) as process:
            try:
                wait_for(lambda: process.poll() or _listens(port))
                assert process.poll() is None, (folder / "error.log").read_text()
                trust = ssl.create_default_context(cafile=folder / "fullchain.pem")
                yield SimpleNamespace(url=f"https://127.0.0.1:{port}", folder=folder, trust=trust)
            finally:
                process.terminate()


def _listens(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
