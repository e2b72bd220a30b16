# SPDX-License-Identifier: GPL-2.0
"""Cluster, Guest and Process, on three guests that the tests share."""

import io
import itertools
import random
import shlex
import signal
import subprocess
import tarfile
import weakref

import pytest
from support import BUILD_WHICH, HAS_EXTENDED_CQ

from rdma_vm import Cluster, GuestError
from rdma_vm.vm import transfer

ODD = "a 'b' $c\n"

pytestmark = pytest.mark.rdma_cluster(guests=3, peer="rxe", env={"ODD": ODD}, timeout=600)


@pytest.fixture
def guest(rdma_cluster):
    return rdma_cluster[0]


def pings(client, server, port):
    listener = server.start(f"rping -s -p {port} -C 3 -V", settle=0)
    server.wait_for_port(port)
    done = client.run(f"rping -c -a {server.address} -p {port} -C 3 -V -v")
    listener.kill()
    return done.stdout.count("ping data")


def test_every_pair_has_rdma_and_the_packets_are_counted(rdma_cluster):
    for port, (client, server) in enumerate(itertools.combinations(rdma_cluster, 2), 7000):
        packets, sent = rdma_cluster.rdma_packets(), server.counters()
        assert pings(client, server, port) == 3
        assert rdma_cluster.rdma_packets() > packets + 20
        name = "sent_pkts" if server.name == "guest2" else "tx_packets"
        assert server.counters()[name] > sent[name] + 10


def test_guests_have_names_and_ssh(rdma_cluster):
    assert [guest.name for guest in rdma_cluster] == ["guest1", "guest2", "guest3"]
    script = """ssh guest1 'hostname; printf %s "$ODD"; echo "$RDMA_VM_HOSTS"; ulimit -l; exit 5'"""
    done = rdma_cluster[2].run(script)
    expected = f"guest1\n{ODD}guest1,guest2,guest3\nunlimited\n"
    assert (done.returncode, done.stdout, done.stderr) == (5, expected, "")
    rdma_cluster[0].run("echo copied >file; scp file guest2:", check=True)
    assert rdma_cluster[1].run("cat file").stdout == "copied\n"


def test_our_provider_has_its_device_whoever_asks_and_however(guest):
    bare = f"setpriv --reuid=5 env -i /usr/bin/{HAS_EXTENDED_CQ}"
    script = f"""{BUILD_WHICH}; /tmp/which
        scp /tmp/which guest2:; ssh guest2 ./which
        ssh guest3 {shlex.quote(bare)}"""
    done = guest.run(["sh", "-ec", script])
    assert (done.returncode, done.stdout, done.stderr) == (0, "rust\nstock\n", "")


@pytest.mark.parametrize("index", [1, 2], ids=["rxe", "pvrdma"])
def test_cut_link_isolates_one_guest_until_it_is_mended(rdma_cluster, guest, index):
    def reaches(other, seconds):
        return guest.run(["ping", "-c1", f"-w{seconds}", other.address]).returncode == 0

    cut, spared = rdma_cluster[index], rdma_cluster[3 - index]
    assert reaches(cut, 60)
    cut.cut_link()
    assert (reaches(cut, 1), reaches(spared, 60)) == (False, True)
    cut.mend_link()
    assert reaches(cut, 60)


def test_faults_are_set_and_cleared(rdma_cluster, guest):
    guest.fault("fail-command,on=create-pd", "loss,after=1000000")
    assert guest.run("ibv_rc_pingpong -g 1").stderr == "Couldn't allocate PD\n"
    guest.clear_faults("fail-command")
    with pytest.raises(ValueError, match="no-such"):
        guest.fault("delay\nno-such")
    assert guest.run("rdma-fault show").stdout == "0 loss,after=1000000\n"
    guest.clear_faults()
    with pytest.raises(ValueError, match="guest2 has no emulated device"):
        rdma_cluster[1].fault("loss")


def test_two_processes_that_poll_make_progress(guest):
    server = guest.start("ibv_rc_pingpong -g 1 -n 200", settle=0)
    guest.wait_for_port(18515)
    assert "200 iters in" in guest.run("ibv_rc_pingpong -g 1 -n 200 localhost").stdout
    assert (server.wait().returncode, int(guest.run("nproc").stdout) >= 2) == (0, True)


def test_run_takes_input_variables_and_a_directory(guest):
    script = 'cat; printf %s "$ODD$1$ONE" >&2; pwd; exit 3'
    done = guest.run(["sh", "-c", script, "", ODD], input="é" * 99999, env={"ONE": "1"}, cwd="/usr")
    assert (done.returncode, done.stdout, done.stderr) == (3, "é" * 99999 + "/usr\n", ODD * 2 + "1")


def test_failures_to_run_are_explained(guest):
    with pytest.raises(subprocess.CalledProcessError, match=r"status 4\.\n  no flour"):
        guest.run("echo no flour >&2; exit 4", check=True)
    assert guest.run(["no-such"]).returncode == 127
    assert "/no/such: No such file" in guest.run("true", cwd="/no/such").stderr
    assert "Argument list too long" in guest.run(["true", "x" * (1 << 20)]).stderr
    for command, env in ((["a\0b"], {}), ([], {}), ("true", {"": "x"}), ("true", {"a=b": "x"})):
        with pytest.raises(ValueError, match="a command"):
            guest.run(command, env=env)


def test_timeout_kills_the_command_with_its_children(guest):
    with pytest.raises(subprocess.TimeoutExpired, match="after 1 sec"):
        guest.run("sleep 4242 | cat", timeout=1)
    guest.run("while pgrep -f '^sleep 4242'; do sleep 0.1; done", check=True)
    with pytest.raises(subprocess.TimeoutExpired, match="waiting for port 9"):
        guest.wait_for_port(9, timeout=0.5)


def test_processes_run_side_by_side_and_can_be_talked_to(guest):
    first, second = (guest.start('read -r name; echo "hello $name" >&2; sleep 10000') for _ in "12")
    second.write("second\n")
    second.wait_for_output("hello second")
    assert (first.stderr, first.returncode) == ("", None)
    first.kill()
    second.kill(signal.SIGTERM)
    assert (first.wait().returncode, second.wait().returncode) == (-9, -15)
    with pytest.raises(GuestError, match="never printed 'bye'\n  hello second"):
        second.wait_for_output("bye")


def test_start_returns_once_a_server_listens(guest):
    guest.start("python3 -c 'import socket; socket.create_server((\"\", 80)).accept()'", settle=600)
    assert ":80 " in guest.run("ss -ltn").stdout


def test_files_are_copied_both_ways(guest, tmp_path):
    data = random.Random(1).randbytes(1 << 20)
    (source := tmp_path / "-a tree/sub").mkdir(parents=True)
    (source / "é").write_bytes(data)
    (source / "é").chmod(0o755)
    guest.put(source.parent, "/tmp/-their tree")
    guest.run("cd /tmp/-their*; test -x sub/é && ln -s sub/é soft && ln sub/é hard", check=True)
    guest.get("/tmp/-their tree", tmp_path / "back")
    guest.get("/tmp/-their tree/soft", tmp_path / "one")
    for name in ("back/sub/é", "back/soft", "back/hard", "one"):
        assert (tmp_path / name).read_bytes() == data
    with pytest.raises(subprocess.CalledProcessError, match="No such file"):
        guest.get("/no-such", tmp_path / "none")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a/../../b", tarfile.REGTYPE), ("/b", tarfile.REGTYPE), ("a/b", tarfile.SYMTYPE)],
)
def test_guests_archive_stays_inside_the_target(tmp_path, name, kind):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(tmp_path)
        tar.addfile(member)
    archive.seek(0)
    with pytest.raises(GuestError, match="has the member"):
        transfer.unpack(archive, tmp_path / "target")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("planted", ["target", "target/sub", "target/sub/file"])
def test_link_in_the_target_is_not_followed(guest, tmp_path, planted):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / planted).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / planted).symlink_to(outside / "file" if "file" in planted else outside)
    guest.run("mkdir -p /tmp/out/sub; touch /tmp/out/sub/file", check=True)
    with pytest.raises(OSError, match=r"symbolic links|Not a directory"):
        guest.get("/tmp/out", tmp_path / "target")
    assert list(outside.iterdir()) == []


def test_output_is_not_kept_for_nobody(guest):
    process = guest.start("echo text", env={"PATH": "/nowhere"}, settle=-1)
    assert process.wait().stdout == "text\n"
    guest.run("true")
    kept = weakref.ref(process)
    del process
    assert kept() is None


def test_containers_have_namespaces_and_cgroups(guest):
    script = """cd /sys/fs/cgroup; echo +pids +rdma >cgroup.subtree_control; mkdir box
        echo "$(ls /sys/class/infiniband) hca_object=0" >box/rdma.max; echo $$ >box/cgroup.procs
        setpriv --reuid=5 --regid=5 --clear-groups unshare -rmpf --mount-proc sh -c 'id -u; echo $$'
        ibv_rc_pingpong -g 1"""
    done = guest.run(script)
    assert (done.stdout, done.stderr) == ("0\n1\n", "Couldn't allocate PD\n")


def test_guest_comes_back_from_a_reset_amid_output(rdma_cluster):
    guest = rdma_cluster[2]
    noisy = guest.start("touch /mark; yes", stdout=len, settle=1)
    guest.reboot(reset=True)
    assert (noisy.wait().returncode, guest.run("test -e /mark").returncode) == (-9, 1)
    assert pings(rdma_cluster[0], guest, 7100) == 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"guests": 17}, ValueError, "--guests: '17' is not a number from 1 to 16"),
        ({"share": ["/usr/share", "/no/such"]}, ValueError, "'/no/such' is not a directory"),
        ({"device": ["efa", "rxe"]}, ValueError, "can be given only once"),
        ({"gests": 2}, TypeError, "no option 'gests'"),
    ],
)
def test_bad_option_is_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        Cluster(**options)


def test_guest_that_is_not_running_says_so():
    with pytest.raises(GuestError, match="guest1 is not running"):
        Cluster()[0].run("true")
