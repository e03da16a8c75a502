"""The reference Celery fleet: what a user copies."""
