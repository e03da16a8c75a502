"""Read the messages of model APIs and agent frameworks into plain data, with one module for each shape."""

# Only a program that hands over replies or messages needs the formats.
lazy from guard.providers.formats import (
    CHAT_FORMATS,
    MESSAGE_FORMATS,
    format_of,
    read_bill,
    read_message,
    whole_reply,
)

__all__ = ["CHAT_FORMATS", "MESSAGE_FORMATS", "format_of", "read_bill", "read_message", "whole_reply"]
