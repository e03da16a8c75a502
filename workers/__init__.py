"""Run agents on a reference Celery fleet, which users can copy."""
