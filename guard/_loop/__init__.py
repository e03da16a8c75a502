"""Holds what every agent loop needs, a framework's or a `Conversation`. Start reading at `steps.py`."""
