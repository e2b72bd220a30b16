# SPDX-License-Identifier: GPL-2.0
"""How the host reaches its package registries, so that the root can do the same."""

import configparser
import json
import os
import re
import shlex
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdma_vm.errors import SetupError

CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"

_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|CARGO_(HTTP_(?!CAINFO)|NET_|REGISTRIES_).*"
    r"|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|PROXY|DEFAULT_TIMEOUT)"
)
_DEBIAN_SUITES = (
    "bookworm",
    "trixie",
    "forky",
    "sid",
    "oldstable",
    "stable",
    "testing",
    "unstable",
)


def _ask_apt(*argv: str) -> list[str]:
    try:
        return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.splitlines()
    except FileNotFoundError:
        return []


def _configured_mirrors() -> list[str]:
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)")
    if labelled := _ask_apt(*query, "Label: Debian"):
        return [line.split()[0] for line in labelled]
    # Until its first update apt knows no labels. Other vendors name their suites after Debian's
    # too, but have no "-updates" beside them.
    sources = [line.split() for line in _ask_apt(*query, "--no-release-info", "Component: main")]
    likely = [(uri, suite) for uri, suite in sources if suite in _DEBIAN_SUITES]
    likely.sort(key=lambda s: ([s[0], f"{s[1]}-updates"] not in sources, "/debian/" not in s[0]))
    return [uri for uri, _ in likely]


def mirror() -> str:
    """Returns the Debian mirror that the user chose, or else the one that the host's apt uses."""
    if chosen := os.environ.get("RDMA_VM_MIRROR"):
        return chosen
    for uri in _configured_mirrors():
        # Debian's cloud images keep the address in a file of its own.
        listed = uri.startswith("mirror+file:") and Path(uri.partition(":")[2]).read_text()
        if found := re.search(r"^https?://\S+", listed or uri, re.MULTILINE):
            return found[0]
    raise SetupError("apt is not configured with a Debian mirror. Name one in RDMA_VM_MIRROR.")


def ca_bundle() -> Path:
    """Returns the certificates that the host trusts."""
    return Path(os.environ.get("SSL_CERT_FILE") or CA_BUNDLE)


def variables() -> set[str]:
    """Returns the names of the host's variables that choose proxies and registries."""
    return set(filter(_VARIABLES.fullmatch, os.environ))


def apt_environment() -> dict[str, str]:
    """Returns our environment, with the proxies of the host's apt in it."""
    settings = ("http_proxy", "Acquire::http::Proxy", "https_proxy", "Acquire::https::Proxy")
    found = (
        shlex.split(line)[0].split("=", 1) for line in _ask_apt("apt-config", "shell", *settings)
    )
    return {**os.environ, **{name: value for name, value in found if "://" in value}}


def pip_environment() -> dict[str, str]:
    """Returns our environment, with the index that the host's pip is configured for in it."""
    config = configparser.RawConfigParser()
    config.read(
        ["/etc/pip.conf", Path.home() / ".pip/pip.conf", Path.home() / ".config/pip/pip.conf"]
    )
    config.read(os.environ.get("PIP_CONFIG_FILE", os.devnull))
    found = config["global"].items() if config.has_section("global") else ()
    return {
        **{f"PIP_{name.upper().replace('-', '_')}": value for name, value in found},
        **os.environ,
    }


def _dotted(table: Mapping[str, object], prefix: str) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{json.dumps(name)}.")
        elif name != "cainfo":
            yield f"{prefix}{json.dumps(name)} = {json.dumps(value)}\n"


def cargo_config() -> str:
    """Returns the part of the host's Cargo configuration that says where crates come from."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for file in (home / "config", home / "config.toml"):
        if file.is_file():
            try:
                config = tomllib.loads(file.read_text())
            except tomllib.TOMLDecodeError as error:
                raise SetupError(f"{file} is not valid TOML: {error}") from error
            wanted = ("source", "registries", "http", "net")
            return "".join(_dotted({name: config[name] for name in wanted if name in config}, ""))
    return ""
