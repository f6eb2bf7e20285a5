"""Real programs on loopback: jevtime itself, nginx and whatever else listens on a port."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import trustme

JEVTIME = [sys.executable, "-m", "jevtime"]


def find(program):
    return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1) as probe:
        return probe.getsockname() != probe.getpeername()
    return False


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


@contextmanager
def listening(command, port, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(word) for word in command], **quiet, **options) as process:
        try:
            wait_for(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, f"{command} did not start"
            yield process
        finally:
            process.kill()


@contextmanager
def served(*arguments, **options):
    """`jevtime serve ...`, as its base URL."""
    port = free_port()
    with listening([*JEVTIME, "serve", *arguments, "--port", port], port, **options):
        yield f"http://127.0.0.1:{port}"


def write_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")


@contextmanager
def nginx_tls(folder, upstream_port):
    """TLS and gzip in front of a port, as its base URL. Its private CA is in `folder / "ca.pem"`."""
    write_certificates(folder)
    port = free_port()
    scratch = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{ worker_connections 4096; }}
        http {{
            access_log off; keepalive_requests 1000000; gzip on; gzip_types application/json; {scratch}
            upstream judge {{ server 127.0.0.1:{upstream_port}; keepalive 256; }}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2 TLSv1.3;
                ssl_certificate {folder}/server.pem; ssl_certificate_key {folder}/server.pem;
                location / {{ proxy_pass http://judge; proxy_http_version 1.1; proxy_set_header Connection ""; }}
            }}
        }}""")
    with listening([find("nginx"), "-e", folder / "error.log", "-c", folder / "nginx.conf"], port):
        yield f"https://127.0.0.1:{port}"


def workers_of(process):
    found = []
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.Error):
            found += [child] * ("runner.worker.main" in " ".join(child.cmdline()))
    return found


def stall_until_done(process, stall_s=0.05):
    """Freezes a run's worker half of the time."""
    [worker] = wait_for(lambda: workers_of(process))
    while process.poll() is None:
        with suppress(psutil.Error):
            worker.suspend()
            time.sleep(stall_s)
            worker.resume()
        time.sleep(stall_s)
