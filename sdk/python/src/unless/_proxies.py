"""Which servers are reached with no proxy."""

import ipaddress
import socket
from contextlib import suppress


def is_this_machine(host: str) -> bool:
    """Report whether the host means the caller's own machine. To a proxy, it would mean the proxy's."""
    name = host.removesuffix(".")
    if name == "localhost" or name.endswith(".localhost"):
        return True
    with suppress(OSError):
        name = socket.inet_ntoa(socket.inet_aton(name))  # This spells out a short form, such as 127.1.
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return address.is_loopback or address.is_unspecified
