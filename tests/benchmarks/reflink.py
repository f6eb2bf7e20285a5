"""A slow, lossy link inside a private network namespace, which knows how long each exchange really took.

    unshare -rn python reflink.py --rtt-ms 40 --loss 0.03 --truth truth.json -- COMMAND...

While COMMAND runs, a server that listens on 10.9.0.1 is reached at 10.9.0.2, through 1,500-byte packets. Nothing
leaves the namespace. The truth file lists the exchanges of each client port: when the request's first packet left, and
each moment at which more of the reply could be read. That needs one request at a time on each connection, and it counts
a TLS handshake as exchanges too.

The times are those of a packet capture, so a relay that wakes late makes the link slower but not the truth wrong.
"""

import argparse
import fcntl
import json
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DEVICE = "reflink"
TUNSETIFF, BARE_IP_PACKETS = 0x400454CA, 0x1001
SO_TIMESTAMPNS, ALL_PROTOCOLS = 35, 3
FIN, SYN, RESET, ACK = 0x01, 0x02, 0x04, 0x10


class Segment(NamedTuple):
    source: int
    target: int
    sequence: int
    flags: int
    size: int


def segment_of(packet):
    if packet[0] >> 4 != 4 or packet[9] != socket.IPPROTO_TCP:
        return None
    tcp = (packet[0] & 15) * 4
    source, target, sequence, _, offset, flags = struct.unpack_from("!HHIIBB", packet, tcp)
    return Segment(source, target, sequence, flags, size=len(packet) - tcp - (offset >> 4) * 4)


class Connection:
    """As the client's end sees it. Positions count bytes from the start of each direction."""

    def __init__(self, request_origin):
        self.request_origin, self.reply_origin = request_origin, None
        self.sent = self.readable = self.reply_start = 0
        self.ahead = []  # the ranges that wait behind a gap
        self.exchanges = []
        self.closed = False  # what comes after the client's close, such as a TLS alert, is no reply

    def send(self, segment, moment_ns):
        self.closed |= bool(segment.flags & (FIN | RESET))
        end = (segment.sequence - self.request_origin) % 2**32 + segment.size
        if not segment.size or end <= self.sent:
            return
        self.sent = end
        if not self.exchanges or self.exchanges[-1]["readable"]:
            self.exchanges.append({"start_ns": moment_ns, "readable": []})
            self.reply_start = self.readable

    def receive(self, segment, moment_ns):
        start = (segment.sequence - self.reply_origin) % 2**32
        before = self.readable
        self.ahead.append((start, start + segment.size))
        for start, end in sorted(self.ahead):
            if start <= self.readable:
                self.readable = max(self.readable, end)
        self.ahead = [(start, end) for start, end in self.ahead if end > self.readable]
        if self.readable > before:
            self.exchanges[-1]["readable"].append((self.readable - self.reply_start, moment_ns))


class Capture:
    """Watches the device, where each packet passes twice: into the link, and out of it."""

    def __init__(self):
        self.connections = {}  # by the client's port and the server's
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**24)
        self._socket.bind((DEVICE, ALL_PROTOCOLS))
        self._socket.setblocking(False)

    def catch_up(self):
        with suppress(BlockingIOError):
            while True:
                packet, control, _, address = self._socket.recvmsg(2000, 32)
                seconds, nanoseconds = struct.unpack("@ll", control[0][2])
                if segment := segment_of(packet):
                    self._note(segment, seconds * 10**9 + nanoseconds, leaving=address[2] == socket.PACKET_OUTGOING)

    def _note(self, segment, moment_ns, leaving):
        if leaving:
            ports = segment.source, segment.target
            if segment.flags & (SYN | ACK) == SYN:
                self.connections[ports] = Connection(request_origin=segment.sequence + 1)
            elif ports in self.connections:
                self.connections[ports].send(segment, moment_ns)
        elif connection := self.connections.get((segment.target, segment.source)):
            if segment.flags & SYN:
                connection.reply_origin = segment.sequence + 1
            elif segment.size and not connection.closed:
                connection.receive(segment, moment_ns)


def open_device():
    if len(socket.if_nameindex()) > 1:
        sys.exit("run this under `unshare -rn`")
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", DEVICE.encode(), BARE_IP_PACKETS))
    for step in ("link set lo up", f"addr add 10.9.0.1/24 dev {DEVICE}", f"link set {DEVICE} up"):
        subprocess.run(["ip", *step.split()], check=True, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
    return device


def relay(device, capture, child, rtt_ms, loss):
    in_flight, dice = deque(), random.Random(0)
    while child.poll() is None:
        wait_s = max(0, in_flight[0][0] - time.monotonic()) if in_flight else 0.05
        if select.select([device], [], [], wait_s)[0]:
            packet = os.read(device, 2000)
            capture.catch_up()  # not after a delivery, when the client needs the processor
            segment = segment_of(packet)
            if segment and not (segment.size and dice.random() < loss):
                mirrored = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]  # the checksums still hold
                in_flight.append((time.monotonic() + rtt_ms / 2000, mirrored))
        while in_flight and in_flight[0][0] <= time.monotonic():
            os.write(device, in_flight.popleft()[1])
    capture.catch_up()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rtt-ms", type=float, default=40)
    parser.add_argument("--loss", type=float, default=0, help="share of packets with data that are dropped")
    parser.add_argument("--truth", type=Path)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    device = open_device()
    capture = Capture()
    with subprocess.Popen(options.command) as child:
        relay(device, capture, child, options.rtt_ms, options.loss)
    if options.truth:
        truth = {port: connection.exchanges for (port, _), connection in capture.connections.items()}
        options.truth.write_text(json.dumps(truth))
    sys.exit(child.returncode)


if __name__ == "__main__":
    main()
