"""Replicated servers, Sentinels and clusters on loopback. Use each in a `with` block."""

import signal
from contextlib import ExitStack, contextmanager, suppress

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import ResponseError

from tests.support.servers import RedisServer, free_port, wait_until

SERVICE = "primary"
BUS_OFFSET = 10000  # Redis 6.2 can't be given a bus port


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


class Member(RedisServer):
    """A server that may have a password and, given `tls` (see `certificates`), speaks TLS alone."""

    def __init__(self, directory, *options, password=None, tls=None):
        super().__init__(directory, "--repl-diskless-sync-delay", 0, *options)
        self.password, self.tls = password, tls

    def command(self):
        command = super().command()
        if self.password:
            command += ["--requirepass", self.password, "--masterauth", self.password]
        if self.tls:
            command += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
            command += ["--tls-ca-cert-file", self.tls / "ca.pem", "--tls-replication", "yes"]
            command += ["--tls-cert-file", self.tls / "server.pem", "--tls-key-file", self.tls / "server.pem"]
            command += ["--tls-cluster", "yes"]
        return command

    @property
    def settings(self):
        """What a redis-py client needs to be let in."""
        tls = {"ssl": True, "ssl_ca_certs": str(self.tls / "ca.pem")} if self.tls else {}
        return {"password": self.password, **tls}

    def client(self, **settings):
        return super().client(**{**self.settings, **settings})

    def ask(self, *command):
        """Redis's own reply, as text."""
        with self.client(decode_responses=True, protocol=2, socket_timeout=20) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def has_replicas(self, count):
        with self.client(single_connection_client=True) as client:
            client.publish("replicated", "")  # a write that needs no key
            return self.ask("INFO", "replication").count("state=online") >= count <= client.wait(count, 100)


def certificates(directory):
    """Write an authority, and its certificate for loopback, into `directory`."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    return directory


class _Deployment:
    def __init__(self, directory, *, password=None, tls=None):
        self.directory, self.security, self.servers = directory, {"password": password, "tls": tls}, []

    def _add(self, *options, kind=Member):
        server = kind(self.directory / str(len(self.servers)), *options, **self.security)
        self.servers.append(self._stack.enter_context(server))
        return server

    def _url(self, kind, servers, path="", **options):
        password, tls = self.security.values()
        if tls:
            options["ssl_ca_certs"] = tls / "ca.pem"
        login = f":{password}@" if password else ""
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        query = "&".join(f"{name}={value}" for name, value in options.items() if value)
        return f"redis{'s' if tls else ''}{kind}://{login}{hosts}{path}?{query}".rstrip("?")

    def __enter__(self):
        with ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()


class Replicated(_Deployment):
    """A `primary` and its `replicas`."""

    def __init__(self, directory, replicas=1, **security):
        super().__init__(directory, **security)
        self._count = replicas

    def _start(self):
        self.primary = self._add()
        self.replicas = [self._add("--replicaof", "127.0.0.1", self.primary.port) for _ in range(self._count)]
        wait_until(lambda: self.primary.has_replicas(self._count), "the replicas to follow")
        self.url = self._url("", [self.primary])

    def client(self, module):
        """A client from `redis` or `redis.asyncio`."""
        return module.Redis(host="127.0.0.1", port=self.primary.port, **self.primary.settings)


class _Sentinel(Member):
    def command(self):
        binary, *options = super().command()
        for unwanted in ("--save", "--repl-diskless-sync-delay", "--masterauth"):
            if unwanted in options:
                del options[options.index(unwanted) : options.index(unwanted) + 2]
        (self.directory / "sentinel.conf").touch()
        return [binary, self.directory / "sentinel.conf", *options, "--sentinel"]


class Sentinels(Replicated):
    """A replicated server, watched by `sentinels` under the name `SERVICE`."""

    def __init__(self, directory, replicas=1, sentinels=1, **security):
        super().__init__(directory, replicas, **security)
        self._watchers = sentinels

    def _start(self):
        super()._start()
        self.sentinels = [self._add(kind=_Sentinel) for _ in range(self._watchers)]
        password = self.security["password"]
        for sentinel in self.sentinels:
            sentinel.ask(
                "SENTINEL", "MONITOR", SERVICE, "127.0.0.1", self.primary.port, self._watchers // 2 + 1
            )
            login = ("auth-pass", password) if password else ()
            sentinel.ask("SENTINEL", "SET", SERVICE, "down-after-milliseconds", 1000, *login)
            sentinel.ask("SENTINEL", "SET", SERVICE, "failover-timeout", 3000)
        self.url = self._url("+sentinel", self.sentinels, f"/{SERVICE}", sentinel_password=password)

    def wait_for_quorum(self):
        """Until the Sentinels know each other and the replicas, they can't fail over."""

        def is_ready(sentinel):
            replicas = sentinel.ask("SENTINEL", "REPLICAS", SERVICE)
            peers = sentinel.ask("SENTINEL", "SENTINELS", SERVICE)
            return sum("ok" in row for row in replicas) == self._count and len(peers) == self._watchers - 1

        wait_until(lambda: all(map(is_ready, self.sentinels)), "the Sentinels to meet", seconds=40)

    def named_primary(self):
        _, port = self.sentinels[0].ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)
        return next(server for server in self.servers if server.port == int(port))

    def client(self, module):
        settings = self.primary.settings
        addresses = [("127.0.0.1", sentinel.port) for sentinel in self.sentinels]
        return module.Sentinel(addresses, sentinel_kwargs=settings, **settings).master_for(SERVICE)


class _ClusterNode(Member):
    def start(self):
        """Take a free port for the bus, and the one below it that it implies; another test may be quicker."""
        for tries_left in reversed(range(20)):
            self.port = free_port() - BUS_OFFSET
            self.url = f"redis://127.0.0.1:{self.port}"
            try:
                super().start()
                if f"process_id:{self.process.pid}\r" in self.ask("INFO", "server"):
                    self.id = self.ask("CLUSTER", "MYID")
                    return
            except Exception:
                if not tries_left:
                    self.kill()
                    raise
            self.kill()

    def _listens(self):
        """By its log, as whatever answers on the port may be another's."""
        assert self.process.poll() is None, (self.directory / "server.log").read_text()
        lines = (self.directory / "server.log").read_text().splitlines()
        return any(line.startswith(f"{self.process.pid}:") and "Ready to accept" in line for line in lines)


class Cluster(_Deployment):
    """Three `primaries`, and with `replicated` one of `replicas` for each."""

    def __init__(self, directory, replicated=False, **security):
        super().__init__(directory, **security)
        self._replicated = replicated

    def _start(self):
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", 1500]
        options += ["--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no"]
        nodes = [self._add(*options, kind=_ClusterNode) for _ in range(6 if self._replicated else 3)]
        self.primaries, self.replicas = nodes[:3], nodes[3:]
        for index, node in enumerate(nodes):
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, node in enumerate(self.primaries):
            first, end = (REDIS_CLUSTER_HASH_SLOTS * share // 3 for share in (index, index + 1))
            node.ask("CLUSTER", "ADDSLOTS", *range(first, end))
        for index, node in enumerate(nodes):
            for other in nodes[:index]:
                node.ask("CLUSTER", "MEET", "127.0.0.1", other.port)
        for primary, replica in zip(self.primaries, self.replicas, strict=False):
            wait_until(lambda pair=(replica, primary): self._follow(*pair), "a replica to meet its primary")
        for primary in self.primaries if self._replicated else ():
            wait_until(lambda node=primary: node.has_replicas(1), "a replica to follow")
        wait_until(lambda: all(map(self._is_ready, nodes)), "the cluster to form")
        self.url = self._url("+cluster", self.primaries)

    @staticmethod
    def _follow(replica, primary):
        with suppress(ResponseError):
            return replica.ask("CLUSTER", "REPLICATE", primary.id)

    def _is_ready(self, node):
        info, roles = node.ask("CLUSTER", "INFO"), node.ask("CLUSTER", "NODES")
        is_whole = "cluster_state:ok" in info and f"cluster_slots_ok:{REDIS_CLUSTER_HASH_SLOTS}" in info
        return is_whole and roles.count("slave") == len(self.replicas)

    def owner(self, run_id):
        """The primary that had this run's slot when the cluster formed."""
        return self.primaries[(3 * key_slot(run_id.encode()) + 2) // REDIS_CLUSTER_HASH_SLOTS]

    def move_slot(self, slot, source, target):
        """As `redis-cli --cluster reshard` does, but a key at a time, which leaves runs split meanwhile."""
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.ask("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.ask("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
        for node in (target, source):
            node.ask("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        # A target that hears late of its source's latest epoch gives the slot back, and deletes its keys.
        wait_until(self._agrees_on_epochs, "the move to be heard of")

    def _agrees_on_epochs(self):
        views = [node.ask("CLUSTER", "NODES").splitlines() for node in self.primaries]
        epochs = [{words[0]: words[6] for words in map(str.split, view)} for view in views]
        return all(each == epochs[0] for each in epochs)

    def client(self, module):
        seed = self.primaries[0]
        return module.RedisCluster(host="127.0.0.1", port=seed.port, **seed.settings)
