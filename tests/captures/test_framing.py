# SPDX-License-Identifier: GPL-2.0
"""Others' decoders agree with every RoCEv2 frame that the first guest's device sent."""

import struct
from collections import Counter

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

OURS = "udp.dstport == 4791 && (ip.src == 192.0.2.1 || ipv6.src == 2001:db8::1)"
RC_OPCODES = set(range(0x15))
UD_OPCODES = {0x64, 0x65}
SAMPLES_OF_A_KIND = 3


def test_every_opcode_is_there_to_judge(decode):
    seen = {int(opcode) for (opcode,) in decode(OURS, "infiniband.bth.opcode")}
    assert seen >= RC_OPCODES | UD_OPCODES


def test_ipv6_is_there_to_judge(decode):
    assert decode(f"{OURS} && ipv6 && infiniband", "frame.number")


def test_nothing_is_malformed(decode):
    flawed = "_ws.malformed || _ws.expert.severity >= error || !infiniband.bth"
    assert decode(f"{OURS} && ({flawed})", "frame.number", "_ws.expert.message") == []


def test_scapy_computes_the_same_icrc(capture):
    """Scapy is slow, so it gets a few frames of each opcode, flags and length."""
    kinds = Counter()
    for data, _ in RawPcapReader(str(capture)):
        if len(data) < 58:
            continue
        ether_type, protocol, source, port, header = struct.unpack_from("!12xH9xB2x4s6xH4xH", data)
        if (ether_type, protocol, source, port) != (0x800, 17, bytes([192, 0, 2, 1]), 4791):
            continue
        kinds[header, len(data)] += 1
        if kinds[header, len(data)] <= SAMPLES_OF_A_KIND:
            frame = Ether(data)
            frame[BTH].icrc = None
            assert bytes(frame)[-4:] == data[-4:], frame.summary()
    assert {header >> 8 for header, _ in kinds} >= RC_OPCODES | UD_OPCODES


def test_frames_on_a_vlan_have_its_tag_and_its_mac(decode):
    on_vlan = "infiniband && (ip.src == 198.51.100.1 || ipv6.src == 2001:db8:10::1)"
    assert set(decode(on_vlan, "vlan.id", "eth.src", "_ws.malformed")) == {
        ("10", "52:54:00:00:00:01", ""),
        ("10", "02:00:00:00:00:10", ""),
    }
