from contextlib import ExitStack

import pytest
import redis
import redis.asyncio

from tests.support.deployments import Cluster, Replicated, Sentinels, certificates

KINDS = {"server": Replicated, "sentinel": Sentinels, "cluster": Cluster}


@pytest.fixture(scope="package")
def deploy(tmp_path_factory):
    """Gives the shared deployment of a kind: an open one, or one with TLS and a password."""
    started = {}
    with ExitStack() as stack:

        def deploy(kind, secured=False):
            if (kind, secured) not in started:
                directory = tmp_path_factory.mktemp(kind)
                security = {"password": "hunter2", "tls": certificates(directory)} if secured else {}
                started[kind, secured] = stack.enter_context(KINDS[kind](directory, **security))
            return started[kind, secured]

        yield deploy


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def library(face):
    return redis if face == "sync" else redis.asyncio


@pytest.fixture
def name(request):
    """A prefix or an id that no other test uses on the shared deployments."""
    return request.node.name
