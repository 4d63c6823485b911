"""Real servers on loopback for the tests of several machines: Redis Cluster, Sentinel and SeaweedFS's S3."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from s3fs import S3FileSystem

from harness import eventually, free_port, redis_server, require, running

HOST = "127.0.0.1"
PASSWORD = "s3cret/@,pass"
KEY, SECRET = "endcap-tests", "only-on-loopback"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def tls_files(folder):
    """The certificate and the key of a loopback server that is its own authority."""
    require("openssl")
    files = folder / "certificate.pem", folder / "key.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", files[1]]
    certificate = ["-x509", "-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}", "-out", files[0]]
    subprocess.run(["openssl", "req", *key, *certificate], capture_output=True, check=True)
    return files


@dataclass
class RedisServers:
    """Servers with one password, and maybe with TLS."""

    stack: ExitStack
    tls: tuple | None
    url: str = ""
    primaries: list = field(default_factory=list)
    processes: dict = field(default_factory=dict)  # by port

    def settings(self, port):
        plain = {"requirepass": PASSWORD}
        if not self.tls:
            return plain
        files = {"tls-cert-file": self.tls[0], "tls-ca-cert-file": self.tls[0], "tls-key-file": self.tls[1]}
        modes = {"tls-auth-clients": "no", "tls-cluster": "yes", "tls-replication": "yes"}
        return plain | files | modes | {"port": 0, "tls-port": port}

    def start(self, folder, port, **settings):
        folder = folder / str(port)
        folder.mkdir()
        settings |= self.settings(port) | {"dir": folder, "masterauth": PASSWORD, "repl-diskless-sync-delay": 0}
        options = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
        self.processes[port] = self.stack.enter_context(redis_server(port, *options))

    def do(self, port, *command):
        tls = {"ssl": True, "ssl_ca_certs": str(self.tls[0])} if self.tls else {}
        with redis.Redis(HOST, port, password=PASSWORD, protocol=2, retry=Retry(NoBackoff(), 0), **tls) as client:
            return client.execute_command(*command)

    def await_copy(self, primary, replica):
        """Until the replica has all that the primary had."""
        eventually(lambda: self.do(replica, "INFO", "replication").get("master_link_status") == "up")
        written = self.do(primary, "INFO", "replication")["master_repl_offset"]
        eventually(lambda: self.do(replica, "INFO", "replication")["slave_repl_offset"] >= max(written, 1))

    def set_url(self, topology, ports, path="", **query):
        """The first address in it is dead."""
        query |= {"ssl_ca_certs": self.tls[0]} if self.tls else {}
        hosts = ",".join(f"{HOST}:{port}" for port in (free_port(), *ports))
        self.url = f"redis{'s' * bool(self.tls)}+{topology}://:{quote(PASSWORD, '')}@{hosts}{path}?{urlencode(query)}"


@contextmanager
def redis_cluster(folder, replicas=0, tls=None, node_timeout=15_000):
    """Three primaries. `servers.replicas` gives the replica of each of the first ones."""
    require("redis-server")
    with ExitStack() as stack:
        servers = RedisServers(stack, tls)
        ports = free_ports(2 * (3 + replicas))
        buses = dict(zip(ports[::2], ports[1::2], strict=True))
        for epoch, (port, bus) in enumerate(buses.items(), 1):
            cluster = {"cluster_enabled": "yes", "cluster_port": bus, "cluster_node_timeout": node_timeout}
            servers.start(folder, port, cluster_replica_validity_factor=0, repl_ping_replica_period=1, **cluster)
            servers.do(port, "CLUSTER", "SET-CONFIG-EPOCH", epoch)
        servers.primaries = list(buses)[:3]
        servers.replicas = dict(zip(servers.primaries, list(buses)[3:], strict=False))
        for n, port in enumerate(servers.primaries):
            servers.do(port, "CLUSTER", "ADDSLOTSRANGE", n * 16384 // 3, (n + 1) * 16384 // 3 - 1)
        for port in buses:
            for other in buses.keys() - {port}:
                servers.do(port, "CLUSTER", "MEET", HOST, other, buses[other])
        eventually(lambda: all(b"cluster_slots_ok:16384" in servers.do(port, "CLUSTER", "INFO") for port in buses))
        for primary, replica in servers.replicas.items():
            servers.do(replica, "CLUSTER", "REPLICATE", servers.do(primary, "CLUSTER", "MYID"))
        eventually(lambda: all(servers.do(port, "CLUSTER", "NODES").count(b"slave") == replicas for port in buses))
        eventually(lambda: all(b"cluster_state:ok" in servers.do(port, "CLUSTER", "INFO") for port in buses))
        servers.set_url("cluster", servers.primaries[:1])
        yield servers


@contextmanager
def redis_sentinel(folder, tls=None, down_after=30_000):
    """A primary, `servers.replica`, and `servers.sentinel`, which decides alone."""
    require("redis-server")
    with ExitStack() as stack:
        servers = RedisServers(stack, tls)
        primary, servers.replica, servers.sentinel = free_ports(3)
        servers.primaries = [primary]
        servers.start(folder, primary, repl_ping_replica_period=1)
        servers.start(folder, servers.replica)
        servers.do(servers.replica, "REPLICAOF", HOST, primary)
        eventually(lambda: servers.do(primary, "INFO", "replication")["connected_slaves"])
        settings = {"bind": HOST, "port": servers.sentinel, "dir": folder} | servers.settings(servers.sentinel)
        watch = {"monitor": f"{HOST} {primary} 1", "auth-pass": PASSWORD, "down-after-milliseconds": down_after}
        settings |= {f"sentinel {name} shop": value for name, value in watch.items()}
        config = folder / "sentinel.conf"
        config.write_text("".join(f"{name} {v}\n" for name, v in settings.items()))
        command = ["redis-server", config, "--sentinel"]
        servers.processes[servers.sentinel] = stack.enter_context(
            running(command, servers.sentinel, stdout=subprocess.DEVNULL)
        )
        eventually(
            lambda: any(b"slave" in each for each in servers.do(servers.sentinel, "SENTINEL", "REPLICAS", "shop"))
        )
        servers.set_url("sentinel", [servers.sentinel], "/shop/0", sentinel_password=PASSWORD)
        yield servers


def aim_at_s3(patch, port):
    """Set the environment so that no client looks for AWS, its instance metadata, a profile or a proxy."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        patch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": HOST,
        "NO_PROXY": HOST,
    }
    for name, value in variables.items():
        patch.setenv(name, value)
    S3FileSystem.clear_instance_cache()


@contextmanager
def s3_server(folder, port, bucket):
    """SeaweedFS, with one bucket."""
    require("weed")
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    config = folder / "s3.json"
    config.write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{suffix}" for part in ("master", "volume", "filer", "s3") for suffix in ("", ".grpc")]
    options = dict(zip(names, [each for each in free_ports(9) if each != port], strict=False)) | {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.heartbeatInterval": "500ms",
        "master.electionTimeout": "700ms",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 16,
        "s3": "true",
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.config": config,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    env = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # a new master waits 15 s before a second volume
    with ExitStack() as stack:
        for number in (options[name] for name in names):  # it has no option that moves these
            stack.callback(lambda n=number: [path.unlink() for path in Path("/tmp").glob(f"seaweedfs-*-{n}.sock")])
        log = stack.enter_context((folder / "log").open("w"))
        process = stack.enter_context(running(command, port, cwd=folder, env=env, stdout=log, stderr=log))
        files = S3FileSystem(endpoint_url=f"http://{HOST}:{port}", key=KEY, secret=SECRET)

        def writable():
            with suppress(OSError):
                files.makedirs(bucket, exist_ok=True)
                return files.pipe_file(f"{bucket}/probe", b"up" * 1000)

        eventually(writable)
        yield process
