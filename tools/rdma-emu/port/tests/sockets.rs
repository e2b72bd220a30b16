// SPDX-License-Identifier: GPL-2.0

//! The port between real sockets, with the test as both peers and as the clock.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use pcap_file::pcap::PcapReader;
use rdma_emu_port::{Port, Recording, Uplink};
use tempfile::TempDir;

struct Rig {
    port: Port,
    now: Instant,
    /// The device takes the frames that start with `r`.
    taken: Vec<Vec<u8>>,
    directory: TempDir,
}

impl Rig {
    fn new(uplink: fn(std::path::PathBuf) -> Uplink) -> Self {
        let directory = TempDir::new().unwrap();
        let [nic, link, capture] = ["nic", "link", "pcap"].map(|name| directory.path().join(name));
        let port =
            Port::open(Some(&nic), &[uplink(link)], Some(Recording::Both(&capture))).unwrap();
        Self {
            port,
            now: Instant::now(),
            taken: Vec::new(),
            directory,
        }
    }

    fn connect(&mut self, name: &str) -> UnixStream {
        let stream = UnixStream::connect(self.directory.path().join(name)).unwrap();
        self.turn();
        stream
    }

    fn turn(&mut self) {
        self.port.receive(self.now, |_, frame| {
            let takes = frame.starts_with(b"r");
            self.taken.extend(takes.then(|| frame.to_vec()));
            takes
        });
        self.port.flush(self.now).unwrap();
    }
}

fn framed(frames: &[&[u8]]) -> Vec<u8> {
    frames
        .iter()
        .flat_map(|frame| [&(frame.len() as u32).to_be_bytes(), *frame].concat())
        .collect()
}

/// Returns what has arrived, without waiting for more.
fn arrived(mut stream: &UnixStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.set_nonblocking(true).unwrap();
    let _ = stream.read_to_end(&mut bytes);
    bytes
}

fn captured(pcap: &Path) -> Vec<String> {
    let mut reader = PcapReader::new(std::fs::File::open(pcap).unwrap()).unwrap();
    let mut frames = Vec::new();
    while let Some(packet) = reader.next_packet() {
        frames.push(String::from_utf8(packet.unwrap().data().to_vec()).unwrap());
    }
    frames
}

#[test]
fn frames_find_their_way_and_the_uplinks_are_captured() {
    let mut rig = Rig::new(Uplink::Listen);
    let (mut nic, mut link) = (rig.connect("nic"), rig.connect("link"));
    assert!(rig.port.send(b"request"));
    nic.write_all(&framed(&[b"raw"])).unwrap();
    // A stream may be cut anywhere.
    for byte in framed(&[b"arp", b"", b"response"]) {
        link.write_all(&[byte]).unwrap();
        rig.turn();
    }
    assert_eq!(arrived(&link), framed(&[b"request", b"raw"]));
    assert_eq!(arrived(&nic), framed(&[b"arp", b""]));
    assert_eq!(rig.taken, [b"response"]);

    let frames = captured(&rig.directory.path().join("pcap"));
    assert_eq!(frames, ["request", "raw", "arp", "", "response"]);
}

#[test]
fn three_ports_are_one_ethernet_and_share_a_capture() {
    let directory = TempDir::new().unwrap();
    let [ab, ac, bc, pcap] = ["ab", "ac", "bc", "pcap"].map(|name| directory.path().join(name));
    let mut ports = [
        [Uplink::Listen(ab.clone()), Uplink::Listen(ac.clone())],
        [Uplink::Connect(ab), Uplink::Listen(bc.clone())],
        [Uplink::Connect(ac), Uplink::Connect(bc)],
    ]
    .map(|uplinks| Port::open(None, &uplinks, Some(Recording::Sent(&pcap))).unwrap());
    let hearers = |ports: &mut [Port; 3]| {
        let mut heard = Vec::new();
        for index in [0, 1, 2].repeat(3) {
            ports[index].receive(Instant::now(), |_, _| {
                heard.push(index);
                true
            });
            ports[index].flush(Instant::now()).unwrap();
        }
        heard.sort();
        heard
    };
    assert_eq!(hearers(&mut ports), []);

    // A frame begins with its destination and its source. That of a group has an odd first byte.
    let traffic: [(usize, &str, &[usize]); 6] = [
        (0, "dddddd222222 unknown", &[1, 2]),
        (2, "222222dddddd answer", &[0]),
        (0, "dddddd222222 known", &[2]),
        (1, "222222dddddd moved", &[0]),
        (1, "dddddd111111 from a group", &[0, 2]),
        (2, "111111dddddd to that group", &[0, 1]),
    ];
    for (sender, frame, expected) in traffic {
        assert!(ports[sender].send(frame.as_bytes()));
        assert_eq!(hearers(&mut ports), expected, "{frame}");
    }
    assert_eq!(captured(&pcap), traffic.map(|(_, frame, _)| frame));
}

#[test]
fn a_slow_peer_holds_senders_back_and_loses_nothing() {
    let mut rig = Rig::new(Uplink::Listen);
    let (link, mut bytes, mut waits) = (rig.connect("link"), Vec::new(), 0);
    let frames = Vec::from_iter((0..2000u16).map(|index| index.to_be_bytes().repeat(2000)));
    for frame in &frames {
        while rig.port.is_congested() {
            waits += 1;
            bytes.extend(arrived(&link));
            rig.turn();
        }
        assert!(rig.port.send(frame));
        rig.turn();
    }
    for _ in 0..100 {
        bytes.extend(arrived(&link));
        rig.turn();
    }
    assert!(waits > 0);
    assert!(bytes == framed(&Vec::from_iter(frames.iter().map(Vec::as_slice))));
}

#[test]
fn a_peer_that_stops_reading_gets_a_bounded_queue_and_holds_nobody() {
    let mut rig = Rig::new(Uplink::Listen);
    let _link = rig.connect("link");
    while !rig.port.is_congested() {
        rig.port.send(&[0; 4096]);
        rig.turn();
    }
    rig.now = rig.port.deadline().unwrap();
    rig.turn();
    assert!(!rig.port.is_congested() && rig.port.deadline().is_none());
    let queued = (0..2000).filter(|_| rig.port.send(&[0; 4096])).count();
    assert!((900..1024).contains(&queued));
}

#[test]
fn the_port_dials_until_a_peer_appears_and_again_after_it_leaves() {
    let mut rig = Rig::new(Uplink::Connect);
    rig.turn();
    assert!(!rig.port.send(b"lost"));
    let listener = UnixListener::bind(rig.directory.path().join("link")).unwrap();
    for _ in 0..2 {
        assert!(rig.port.deadline().is_some());
        rig.now += Duration::from_secs(1);
        rig.turn();
        let (mut link, _) = listener.accept().unwrap();
        // Half a frame from one peer must not be completed by the next.
        link.write_all(&framed(&[b"right", b"rest"])[..15]).unwrap();
        assert!(rig.port.send(b"hello"));
        rig.turn();
        assert_eq!(arrived(&link), framed(&[b"hello"]));
        drop(link);
        rig.turn();
    }
    assert_eq!(rig.taken, [b"right"; 2]);
}

#[test]
fn a_peer_that_announces_an_absurd_frame_makes_way_for_the_next() {
    let mut rig = Rig::new(Uplink::Listen);
    let mut first = rig.connect("link");
    first.write_all(&[0xff; 4]).unwrap();
    rig.turn();
    assert!(!rig.port.send(b"lost"));
    rig.connect("link").write_all(&framed(&[b"right"])).unwrap();
    rig.turn();
    assert_eq!(rig.taken, [b"right"]);
}

#[test]
fn sockets_replace_no_file_and_are_removed() {
    let Rig {
        port, directory, ..
    } = Rig::new(Uplink::Listen);
    let capture = directory.path().join("pcap");
    let error = Port::open(Some(&capture), &[], None)
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("pcap: File exists"), "{error}");
    drop(port);
    let left = directory
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert_eq!(Vec::from_iter(left), [capture]);
}

#[test]
fn a_full_disk_is_an_error_with_its_cause() {
    let error = Port::open(None, &[], Some(Recording::Both(Path::new("/dev/full"))))
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("/dev/full: No space left"), "{error}");
}
