"""The little of the DNS format (RFC 1035) that the gateway needs. Importing dnspython would slow its start."""

import socket
import struct
from dataclasses import dataclass

A, PTR, SRV = 1, 12, 33
NO_SUCH_NAME = 3
HEADER = struct.Struct("!6H")
RECORD = struct.Struct("!HHIH")
POINTER_TO_QUESTION = b"\xc0\x0c"


@dataclass(frozen=True)
class Question:
    name: str
    type: int
    packet: bytes


def parse_question(packet: bytes) -> Question | None:
    labels, at = [], HEADER.size
    try:
        while length := packet[at]:
            labels.append(packet[at + 1 : at + 1 + length].decode("ascii").lower())
            at += 1 + length
        record_type, _ = struct.unpack_from("!HH", packet, at + 1)
    except (IndexError, UnicodeError, struct.error):
        return None
    return Question(".".join(labels), record_type, packet[: at + 5])


def answer(question: Question, addresses: list[str], code: int = 0) -> bytes:
    """The addresses may not be cached, since a restart or a new policy can change them."""
    is_final_answer = 0x8580
    header = HEADER.pack(int.from_bytes(question.packet[:2]), is_final_answer | code, 1, len(addresses), 0, 0)
    records = (POINTER_TO_QUESTION + RECORD.pack(A, 1, 0, 4) + socket.inet_aton(address) for address in addresses)
    return header + question.packet[HEADER.size :] + b"".join(records)


def query(label: str) -> bytes:
    return HEADER.pack(1, 0x0100, 1, 0, 0, 0) + bytes([len(label)]) + label.encode() + struct.pack("!BHH", 0, A, 1)


def addresses_in(packet: bytes) -> list[str]:
    def after_name(at: int) -> int:
        while 0 < packet[at] < 0xC0:
            at += 1 + packet[at]
        return at + (2 if packet[at] else 1)

    found, at = [], after_name(HEADER.size) + 4
    for _ in range(HEADER.unpack_from(packet)[3]):
        at = after_name(at)
        record_type, _, _, length = RECORD.unpack_from(packet, at)
        at += RECORD.size + length
        if record_type == A:
            found.append(socket.inet_ntoa(packet[at - 4 : at]))
    return found
