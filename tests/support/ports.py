"""Ports for servers that start later or restart, and for addresses where nothing answers."""

import atexit
import socket
import sys

from agentturn.embedded.process import LOOPBACK


def reserved_port():
    """A port that refuses connections until a test starts a server on it.

    The system may give a port that is merely free to any other test's server or connection.
    Linux gives out none that a socket is bound to, yet lets a server that names it listen there.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port
