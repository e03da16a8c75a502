"""Follows an invocation's history, which the SDK drops when a hook raises."""

from typing import Any

from agents import ItemHelpers, RunState
from agents.run_internal.items import drop_orphan_function_calls, run_items_to_input_items

from guard.integrations._core import NOT_RUN


class Work:
    def __init__(self, input: Any) -> None:
        self._input = input
        self._items: list[Any] | None = None
        """These are the input of the latest model call, and its reply."""
        self._results: dict[str, tuple[Any, object]] = {}
        """These are the function calls that have returned since, and their results, by call id."""
        self.output: Any = None

    def begin_turn(self, items: list[Any]) -> None:
        self._items, self._results, self.output = list(items), {}, None

    def add_reply(self, reply: list[Any]) -> None:
        self._items = [*(self._items or ()), *reply]

    def add_result(self, call: Any, result: object) -> None:
        self._results[call.call_id] = call, result

    def history(self) -> list[Any]:
        """Return the items so far. Each function call has a result, and other open calls are left out."""
        items = self._given() if self._items is None else self._items
        kinds = "function_call", "function_call_output"  # some servers use an id again in a later turn
        latest = {item["call_id"]: item["type"] for item in items if item.get("type") in kinds}
        results = [self._result(call_id) for call_id, kind in latest.items() if kind == "function_call"]
        return drop_orphan_function_calls([*items, *results])

    def _given(self) -> list[Any]:
        if not isinstance(state := self._input, RunState):
            return ItemHelpers.input_to_new_input_list(self._input)
        first = ItemHelpers.input_to_new_input_list(state._original_input)
        return first + run_items_to_input_items(state._generated_items)

    def _result(self, call_id: str) -> Any:
        if call_id in self._results:
            return ItemHelpers.tool_call_output_item(*self._results[call_id])
        return {"type": "function_call_output", "call_id": call_id, "output": NOT_RUN}
