"""The configuration of the nginx that lets sites reach the Fleet API, and nothing else."""

from pathlib import Path

from mosaic.deployment.flower.link import TLS_NAME, Link
from mosaic.deployment.runtime import LOOPBACK
from mosaic_server.consortium import Register
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.tls import is_loopback

TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def nginx_configuration(link: Link) -> str:
    consortium, register = link.consortium, link.consortium.register()
    if register.port == link.port:
        raise MosaicError(f"Sites reach nginx on port {link.port}. Give another --link-port.")
    listen = "\n        ".join(f"listen {address} ssl;" for address in _listeners(register))
    temporary = "\n    ".join(
        f"{kind}_temp_path {_quoted(link.home / f'nginx-{kind}')};" for kind in TEMPORARY
    )
    return rf"""# Run with: nginx -c /full/path/of/this/file -g 'daemon off;'
pid {_quoted(link.home / "nginx.pid")};
error_log {_quoted(link.home / "nginx-error.log")};

events {{
    worker_connections 1024;
}}

http {{
    server_tokens off;
    access_log {_quoted(link.home / "nginx-refused.log")} combined if=$refused;
    {temporary}

    # The SuperLink's other paths run code at every site, and ask for no credential. The path is
    # matched as it was sent, and is forwarded so: no dot, escape or query can change its meaning.
    map "$request_method $request_uri" $refused {{
        "~^POST /v1/fleet/[a-z-]+\z" 0;
        default 1;
    }}

    server {{
        {listen}
        ssl_certificate {_quoted(consortium.certificate)};
        ssl_certificate_key {_quoted(consortium.key)};
        ssl_protocols TLSv1.3;

        if ($refused) {{
            return 404;
        }}

        location / {{
            proxy_pass https://{link.address};
            proxy_http_version 1.1;
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on;
            proxy_ssl_name {TLS_NAME};
            proxy_ssl_trusted_certificate {_quoted(consortium.authority_certificate)};

            # Flower sends parts of 5 MiB. None is written to disk here.
            client_max_body_size 16m;
            proxy_request_buffering off;
            proxy_max_temp_file_size 0;
        }}
    }}
}}
"""


def _listeners(register: Register) -> list[str]:
    host, port = register.hosts[0], register.port
    if host.lower() == "localhost":
        return [f"{LOOPBACK}:{port}"]
    if is_loopback(host):
        return [register.address]
    return [str(port), *([f"[::]:{port}"] if any(":" in each for each in register.hosts) else [])]


def _quoted(path: Path) -> str:
    if "$" in str(path):
        raise MosaicError(f"nginx would read the $ in {path} as a variable. Rename the folder.")
    return '"{}"'.format(str(path).replace("\\", "\\\\").replace('"', '\\"'))
