# SPDX-License-Identifier: GPL-2.0
"""Others' decoders agree with every RoCEv2 frame that the first guest's device sent."""

import struct
from collections import Counter

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

OURS = "udp.dstport == 4791 && (ip.src == 192.0.2.1 || ipv6.src == 2001:db8::1)"
FLUSH, ATOMIC_WRITE, XRC_SEND_ONLY = 0x1C, 0x1D, 0xA4
RC_OPCODES = {*range(0x15), 0x16, 0x17, FLUSH, ATOMIC_WRITE}
UC_OPCODES = set(range(0x20, 0x2C))
UD_OPCODES = {0x64, 0x65}
OPCODES = RC_OPCODES | UC_OPCODES | UD_OPCODES | {XRC_SEND_ONLY}
SAMPLES_OF_A_KIND = 3


def test_every_opcode_is_there_to_judge(decode):
    seen = {int(opcode) for (opcode,) in decode(OURS, "infiniband.bth.opcode")}
    assert seen >= OPCODES


def test_ipv6_is_there_to_judge(decode):
    assert decode(f"{OURS} && ipv6 && infiniband", "frame.number")


def test_nothing_is_malformed(decode):
    flawed = "_ws.malformed || _ws.expert.severity >= error || !infiniband.bth"
    assert decode(f"{OURS} && ({flawed})", "frame.number", "_ws.expert.message") == []


def test_flushes(decode):
    """verbs/placement.c asks for global visibility, of a range of 5,000 bytes or of a region.

    tshark 4.4 takes the selectivity from one bit lower than Soft-RoCE does, so this reads the byte.
    """
    fields = ("infiniband.feth.plt", "infiniband.reth.dmalen", "udp.payload")
    rows = decode(f"{OURS} && infiniband.bth.opcode == {FLUSH}", *fields)
    assert {(int(plt, 0), int(size), bytes.fromhex(data)[15] >> 4) for plt, size, data in rows} == {
        (1, 5000, 0),
        (1, 0, 1),
    }


def test_atomic_writes(decode):
    wanted = f"{OURS} && infiniband.bth.opcode == {ATOMIC_WRITE}"
    rows = decode(wanted, "infiniband.reth.dmalen", "udp.payload")
    # The word comes just before the ICRC.
    assert {(length, data[-24:-8]) for length, data in rows} == {("8", "efcdab8967452301")}


def test_the_key_to_invalidate_is_one_that_was_written_to(decode):
    rows = decode(f"{OURS} && infiniband.ieth", "infiniband.ieth")
    keys = {int(key.split(",")[-1], 16) for (key,) in rows}
    written = decode(f"{OURS} && infiniband.bth.opcode == 0x0a", "infiniband.reth.r_key")
    assert keys & {int(key, 0) for (key,) in written}


def test_xrc_names_its_srq(decode):
    """tshark knows XRC's opcodes, but has no field for the header that follows the BTH."""
    rows = decode(f"{OURS} && infiniband.bth.opcode == {XRC_SEND_ONLY}", "udp.payload")
    bth, xrceth, message, icrc = 12, 4, 44, 4
    packets = [bytes.fromhex(data) for (data,) in rows]
    assert {(packet[bth : bth + xrceth], len(packet)) for packet in packets} == {
        (b"\x00\xab\xcd\xef", bth + xrceth + message + icrc)
    }


def test_groups_have_their_mac(decode):
    to_group = f"{OURS} && infiniband.bth.destqp == 0xffffff"
    assert set(decode(to_group, "ip.dst", "ipv6.dst", "eth.dst")) == {
        ("239.1.2.3", "", "01:00:5e:01:02:03"),
        ("", "ff0e::1:2:3", "33:33:00:02:00:03"),
    }


def test_scapy_computes_the_same_icrc(capture):
    """Scapy is slow, so it gets a few frames of each opcode, flags and length."""
    kinds, flushes = Counter(), set()
    for data, _ in RawPcapReader(str(capture)):
        if len(data) < 58:
            continue
        ether_type, protocol, source, port, header = struct.unpack_from("!12xH9xB2x4s6xH4xH", data)
        if (ether_type, protocol, source, port) != (0x800, 17, bytes([192, 0, 2, 1]), 4791):
            continue
        # Only the first try at a flush is sure to have the standard ICRC, and not Soft-RoCE's.
        if header >> 8 == FLUSH:
            if (transport := data[42:-4]) in flushes:
                continue
            flushes.add(transport)
        kinds[header, len(data)] += 1
        if kinds[header, len(data)] <= SAMPLES_OF_A_KIND:
            frame = Ether(data)
            frame[BTH].icrc = None
            assert bytes(frame)[-4:] == data[-4:], frame.summary()
    assert {header >> 8 for header, _ in kinds} >= OPCODES


def test_frames_on_a_vlan_have_its_tag_and_its_mac(decode):
    on_vlan = "infiniband && (ip.src == 198.51.100.1 || ipv6.src == 2001:db8:10::1)"
    assert set(decode(on_vlan, "vlan.id", "eth.src", "_ws.malformed")) == {
        ("10", "52:54:00:00:00:01", ""),
        ("10", "02:00:00:00:00:10", ""),
    }
