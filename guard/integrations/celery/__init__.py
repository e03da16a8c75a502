"""Run agents on Celery, with one task for each turn."""

from guard.integrations._extras import needs_extra

with needs_extra("celery"):
    from guard._loop.endings import End, Finish, Pause
    from guard.integrations.celery._guarded_task import GuardedTask
    from guard.integrations.celery._turn_task import TurnTask
    from guard.integrations.celery._waiting import Started, wait_for_verdict

__all__ = ["End", "Finish", "GuardedTask", "Pause", "Started", "TurnTask", "wait_for_verdict"]
