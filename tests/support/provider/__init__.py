"""A model provider on loopback that keeps its own bill, for the real SDKs to call."""

from tests.support.provider.script import MODELS, OTHER_MODELS, Reply, Request
from tests.support.provider.server import Provider

__all__ = ["MODELS", "OTHER_MODELS", "Provider", "Reply", "Request"]
