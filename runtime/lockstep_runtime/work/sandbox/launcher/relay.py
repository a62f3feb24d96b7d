# ruff: noqa: SIM105
"""Connections from inside the sandbox to the runtime's door."""

import _socket
import _thread

TYPE_CHECKING = False  # importing that would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable

ADDRESS = "127.0.0.1"
HANDLE = 3
# The first program in bubblewrap's own network. It listens there, hands the socket out, and is replaced.
LISTEN = f"""
import _signal, _socket as net, os, sys
inside, out = net.socket(), net.socket(fileno={HANDLE})
inside.bind(({ADDRESS!r}, int(sys.argv[1])))
inside.listen(256)
out.sendmsg([b"."], [(net.SOL_SOCKET, net.SCM_RIGHTS, inside.fileno().to_bytes(4, sys.byteorder))])
out.close()
for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored, _signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
"""


def to_door(port: int) -> _socket.socket:
    door = _socket.socket()
    door.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    door.connect((ADDRESS, port))
    return door


def carry(listener: _socket.socket, port: int) -> None:
    """One connection, both ways, for as long as it lasts."""
    inside = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    inside.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    door = to_door(port)
    _thread.start_new_thread(pump, (inside.recv, door))
    _thread.start_new_thread(pump, (door.recv, inside))


def pump(read: "Callable[[int], bytes]", sink: _socket.socket) -> None:
    try:
        while data := read(1 << 16):
            sink.sendall(data)
    except (OSError, ValueError):
        pass
    try:
        sink.shutdown(_socket.SHUT_WR)
    except OSError:
        pass
