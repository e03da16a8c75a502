"""Connects the guard to Celery, agent frameworks and telemetry. Each library loads only with its module."""

from guard.integrations._core import guarded

__all__ = ["guarded"]
