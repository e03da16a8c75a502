"""Real Celery workers on real Redis."""
