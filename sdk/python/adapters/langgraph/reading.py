"""What LangChain's messages and outputs say about a run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from runvitals.adapters.reasons import reason_of_message
from runvitals.adapters.replies import Question, Reply, Request, Usage
from runvitals.adapters.segment import Ending

# By name, since they belong to the langchain package, which a LangGraph user need not have.
_LIMIT_MIDDLEWARE = ("ModelCallLimitMiddleware", "ToolCallLimitMiddleware")
_OUT_OF_STEPS = "Sorry, need more steps to process this request."
_CACHE_WRITES = ("cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")


def answer_of(output: object) -> object:
    """A tool's message where there is one, or else its result. A `Command` holds either in its update."""
    if not isinstance(output, Command):
        return output
    answers = [message for message in _messages(output) if isinstance(message, ToolMessage)]
    return answers[-1] if answers else output.update


def content_of(message: BaseMessage) -> object:
    """Without the ids of its blocks, which differ on every call."""
    if isinstance(message.content, str):
        return message.content
    return [
        {**block, "id": None} if isinstance(block, dict) and "type" in block else block
        for block in message.content
    ]


def latest_answers(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    since_reply = takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages))
    return [message for message in since_reply if isinstance(message, ToolMessage)][::-1]


def reply_of(message: AIMessage, model: Usage, question: Question) -> Reply:
    calls: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
    requests = {call["id"] or "": Request(call["name"] or "", call["args"]) for call in calls}
    usage: Mapping[str, Any] = message.usage_metadata or {}
    details = usage.get("input_token_details") or {}
    spent = Usage(
        input_tokens=usage.get("input_tokens"),
        # OpenAI's other service tiers put their name in front.
        cached_tokens=sum(count or 0 for name, count in details.items() if name.endswith("cache_read"))
        or None,
        cache_write_tokens=sum(details.get(name) or 0 for name in _CACHE_WRITES),
        output_tokens=usage.get("output_tokens"),
        cost_usd=usage.get("total_cost"),
    )
    return Reply(model | spent, message.text, requests, reason_of_message(vars(message)), question)


def question_of(messages: Sequence[BaseMessage]) -> Question:
    replies = [place for place, message in enumerate(messages, 1) if isinstance(message, AIMessage)]
    return Question([message.content for message in messages[max(replies, default=0) :]], len(replies))


def input_of(inputs: object) -> tuple[object, bool]:
    """What a thread was told, and whether that is no person's word."""
    try:
        last = convert_to_messages([*_messages(inputs)][-1:])[0]
    except (ValueError, NotImplementedError, IndexError):
        return inputs, False
    return content_of(last), not isinstance(last, HumanMessage) or "lc_source" in last.additional_kwargs


def tool_names(offered: object, depth: int = 4) -> Iterator[str]:
    """Each provider nests its tools' names in a way of its own."""
    if isinstance(offered, Mapping) and isinstance(offered.get("name"), str):
        yield offered["name"]
    elif isinstance(offered, Mapping | list | tuple) and depth:
        for each in offered.values() if isinstance(offered, Mapping) else offered:
            yield from tool_names(each, depth - 1)


def hidden_cap(node: str, output: object) -> Ending | None:
    """These limits end the graph normally, with a message of their own making."""
    if node.startswith(_LIMIT_MIDDLEWARE) and any(each.get("jump_to") == "end" for each in _updates(output)):
        return Ending(cause="step_cap", detail=next(name for name in _LIMIT_MIDDLEWARE if name in node))
    if node == "agent" and any(getattr(each, "content", "") == _OUT_OF_STEPS for each in _messages(output)):
        return Ending(cause="step_cap", detail="remaining_steps")
    return None


def _updates(output: object) -> Iterator[Mapping[str, Any]]:
    for each in output if isinstance(output, list) else [output]:
        update = each.update if isinstance(each, Command) else each
        if isinstance(update, Mapping):
            yield update


def _messages(output: object) -> Iterator[Any]:
    for update in _updates(output):
        messages = update.get("messages")
        yield from messages if isinstance(messages, list) else [messages]
