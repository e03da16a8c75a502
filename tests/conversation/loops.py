"""A loop on each real SDK, as its users write one. Each also runs under asyncio, without `await`."""

import inspect
import json
from functools import cache

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai
from google.genai import types
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from guard import AsyncConversation, Conversation
from tests.support.provider import MODELS, OTHER_MODELS


class Loop:
    """Its one tool gives `tool(arguments)`, and fails if that starts with "Error"."""

    def __init__(self, provider, runner, streams=False):
        self.runner, self.streams = runner, streams
        self.client = self.connect(provider.url, runner is not None)
        self.model = (MODELS | OTHER_MODELS)[self.api]
        self.tool = lambda arguments: f"found {arguments}"
        self.messages = [self.user("Where is my order?")]

    def start(self, run, **options):
        kind = AsyncConversation if self.runner else Conversation
        self.chat = kind(
            getattr(run, "_target", run), **{"model": self.model, "error_prefixes": "Error"} | options
        )
        return self

    def wait(self, result):
        return self.runner.run(_awaited(result)) if inspect.isawaitable(result) else result

    def before(self, **options):
        return self.wait(self.chat.before(self.messages, **options))

    def ask(self):
        """Make a model call, and return whether it gave an answer."""
        reply = self.wait(self.call())
        if not self.streams:
            return self.wait(self.chat.after(reply))
        events = self.chat.stream(reply)
        self.events = self.wait(_collected(events)) if self.runner else list(events)
        return self.chat.is_answer

    def step(self, **options):
        self.before(**options)
        is_answer = self.ask()
        self.messages += self.said(self.chat.reply)
        if calls := self.calls(self.chat.reply):
            self.messages += self.results([(id, self.tool(arguments)) for id, arguments in calls])
        return is_answer

    def run(self, **options):
        while not self.step(**options):
            pass

    def user(self, text):
        return {"role": "user", "content": text}


class Chat(Loop):
    api = "chat"

    def connect(self, url, is_async):
        return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key="-")

    def call(self):
        options = {"stream": True, "stream_options": {"include_usage": True}} if self.streams else {}
        return self.client.chat.completions.create(model=self.model, messages=self.messages, **options)

    def said(self, reply):
        return [reply.choices[0].message]

    def calls(self, reply):
        return [
            (it.id, json.loads(it.function.arguments)) for it in reply.choices[0].message.tool_calls or ()
        ]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]


class Responses(Chat):
    api = "responses"

    def call(self, **options):
        return self.client.responses.create(
            model=self.model, input=self.messages, stream=self.streams, **options
        )

    def said(self, reply):
        return reply.output

    def calls(self, reply):
        return [(it.call_id, json.loads(it.arguments)) for it in reply.output if it.type == "function_call"]

    def results(self, results):
        return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]


class Anthropic(Loop):
    api = "messages"

    def connect(self, url, is_async):
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, api_key="-")

    def call(self):
        create = self.client.messages.create
        return create(model=self.model, messages=self.messages, max_tokens=100, stream=self.streams)

    def said(self, reply):
        return [{"role": "assistant", "content": reply.content}]

    def calls(self, reply):
        return [(block.id, block.input) for block in reply.content if block.type == "tool_use"]

    def results(self, results):
        return [
            self.user([{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results])
        ]


class Gemini(Loop):
    api = "gemini"

    def connect(self, url, is_async):
        self.owner = genai.Client(api_key="-", vertexai=False, http_options={"base_url": url})
        return self.owner.aio if is_async else self.owner

    def call(self, **config):
        create = (
            self.client.models.generate_content_stream
            if self.streams
            else self.client.models.generate_content
        )
        config = config or {"automatic_function_calling": {"disable": True}}
        return create(model=self.model, contents=self.messages, config=config)

    def user(self, text):
        return types.UserContent(text)

    def said(self, reply):
        return [reply.candidates[0].content]

    def calls(self, reply):
        return [(call.name, call.args) for call in reply.function_calls or ()]

    def results(self, results):
        parts = [
            types.Part.from_function_response(name=name, response={"output": it}) for name, it in results
        ]
        return [types.Content(role="user", parts=parts)]


class Bedrock(Loop):
    api = "bedrock"

    def connect(self, url, is_async):
        return _aws().client("bedrock-runtime", endpoint_url=url, config=Config(retries={"max_attempts": 0}))

    def call(self):
        create = self.client.converse_stream if self.streams else self.client.converse
        reply = create(modelId=self.model, messages=self.messages)
        return {"stream": _async_events(reply["stream"])} if self.streams and self.runner else reply

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def said(self, reply):
        return [reply["output"]["message"]]

    def calls(self, reply):
        uses = [block["toolUse"] for block in reply["output"]["message"]["content"] if "toolUse" in block]
        return [(use["toolUseId"], use["input"]) for use in uses]

    def results(self, results):
        blocks = [{"toolResult": {"toolUseId": id, "content": [{"text": text}]}} for id, text in results]
        return [{"role": "user", "content": blocks}]


class LangChain(Loop):
    api = "chat"

    def connect(self, url, is_async):
        return ChatOpenAI(model=MODELS["chat"], base_url=f"{url}/v1", api_key="-", stream_usage=True)

    def call(self):
        name = ("a" if self.runner else "") + ("stream" if self.streams else "invoke")
        return getattr(self.client, name)(self.messages)

    def user(self, text):
        return HumanMessage(text)

    def said(self, reply):
        return [reply]

    def calls(self, reply):
        return [(call["id"], call["args"]) for call in reply.tool_calls]

    def results(self, results):
        return [ToolMessage(text, tool_call_id=id) for id, text in results]


LOOPS = [Chat, Responses, Anthropic, Gemini, Bedrock, LangChain]


@cache
def _aws():
    return boto3.Session("unused", "unused", region_name="us-east-1")


async def _awaited(result):
    return await result


async def _collected(events):
    return [event async for event in events]


async def _async_events(events):
    for event in events:
        yield event
