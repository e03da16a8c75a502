from types import SimpleNamespace

import pytest

from tests.support.deployments import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(params=["memory", "server", "cluster"])
def url(request):
    """An empty store of each kind."""
    if request.param == "memory":
        return "memory://"
    if request.param == "server":
        return request.getfixturevalue("server").url
    return request.getfixturevalue("empty_cluster").url


@pytest.fixture
def empty_cluster(cluster):
    for node in cluster.servers:
        node.ask("FLUSHALL")
    yield cluster
    for node in cluster.servers:
        with node.client() as client:
            assert [key for key in client.scan_iter() if client.pttl(key) == -1] == []


@pytest.fixture
def guard(url, connect):
    return connect(url)


@pytest.fixture(params=["server", "cluster"])
def site(request):
    """An empty real Redis of each kind, with its `url` and its `servers`."""
    if request.param == "cluster":
        return request.getfixturevalue("empty_cluster")
    server = request.getfixturevalue("server")
    return SimpleNamespace(url=server.url, servers=[server])
