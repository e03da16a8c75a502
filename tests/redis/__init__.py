"""The guard on real clusters, Sentinels, replicas and ailing servers."""
