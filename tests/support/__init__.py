"""Servers, proxies and adapters that the tests share."""
