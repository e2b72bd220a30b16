# SPDX-License-Identifier: GPL-2.0
"""What verbs/address.c and modules/consumer/uc.c put on the wire."""

import pytest

OURS = "udp.dstport == 4791 && !icmp && !icmpv6 && ip.src != 192.0.2.2"
# UDP header, BTH and ICRC, and for a datagram the DETH.
OVERHEAD = {"rc": 24, "ud": 32}
SEND_ONLY = {"rc": 0x04, "ud": 0x64}


def message(transport, length):
    opcode, size = SEND_ONLY[transport], OVERHEAD[transport] + length
    return f"infiniband.bth.opcode == {opcode} && udp.length == {size} && !icmp && !icmpv6"


@pytest.mark.parametrize("transport", ["rc", "ud"])
@pytest.mark.parametrize(
    ("length", "port", "traffic_class"),
    [(200, 0xC001, 0x6A), (204, 0xE341, 0x69), (208, 0xFFC0, 0x02)],
)
def test_source_port_and_ecn(decode, transport, length, port, traffic_class):
    frames = decode(message(transport, length), "udp.srcport", "ip.dsfield")
    assert set(frames) == {(str(port), f"{traffic_class:#04x}")}


def test_link_local_neighbour(decode):
    assert decode(message("ud", 300), "ipv6.dst", "eth.dst") == [("fe80::1", "52:54:00:aa:bb:cc")]


def test_ipv4_neighbour(decode):
    assert decode(message("ud", 304), "ip.dst", "eth.dst") == [("192.0.2.77", "52:54:00:dd:ee:ff")]


def test_refused_and_looped_datagrams_stay_off_the_wire(decode):
    assert decode(message("ud", 400), "frame.number") == []


def test_uc_packets(decode):
    """Every message is solicited, and starts at the last PSN."""
    fields = [f"infiniband.bth.{field}" for field in ("opcode", "psn", "se", "padcnt")]
    unreliable = f"{OURS} && infiniband.bth.opcode in {{0x20..0x2b}}"
    rows = decode(unreliable, *fields, "infiniband.reth.dmalen", "udp.length")
    packets = [
        (int(opcode), int(psn), se in ("1", "True"), int(pad), dmalen, int(size) - OVERHEAD["rc"])
        for opcode, psn, se, pad, dmalen, size in rows
    ]
    last, reth, immediate = 0xFFFFFF, 16, 4
    assert packets == [
        (0x24, last, True, 0, "", 0),
        (0x24, last, True, 0, "", 1024),
        (0x20, last, False, 0, "", 1024),
        (0x22, 0, True, 0, "", 1024),
        (0x20, last, False, 0, "", 1024),
        (0x21, 0, False, 0, "", 1024),
        (0x23, 1, True, 3, "", immediate + 4),
        (0x26, last, False, 0, "1025", reth + 1024),
        (0x28, 0, False, 3, "", 4),
        (0x24, 1, True, 0, "", 0),
        (0x2B, last, True, 1, "7", reth + immediate + 8),
        (0x26, last, False, 0, "3000", reth + 1024),
        (0x27, 0, False, 0, "", 1024),
        (0x29, 1, True, 0, "", immediate + 952),
    ]
