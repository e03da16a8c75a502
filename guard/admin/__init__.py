"""Give an operator's tools what `Guard` does not: the stored keys, the servers and the fleet's notices."""

from guard._client.run import EXTENDABLE
from guard._models.budgets import BUDGETS, RunBudget, Unit
from guard._redis.faults import is_refusal, lacks_permission, transient_cause
from guard._store.summary import Outline, Summary
from guard.admin._notices import channel, watch
from guard.admin._servers import primaries
from guard.admin._stored import (
    Evidence,
    definition,
    delete,
    evidence,
    ids,
    indexed,
    keys,
    keys_without_ttl,
    outlines,
    spending,
    summaries,
    summary,
)

__all__ = [
    "BUDGETS",
    "EXTENDABLE",
    "Evidence",
    "Outline",
    "RunBudget",
    "Summary",
    "Unit",
    "channel",
    "definition",
    "delete",
    "evidence",
    "ids",
    "indexed",
    "is_refusal",
    "keys",
    "keys_without_ttl",
    "lacks_permission",
    "outlines",
    "primaries",
    "spending",
    "summaries",
    "summary",
    "transient_cause",
    "watch",
]
