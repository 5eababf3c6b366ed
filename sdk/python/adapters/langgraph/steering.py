"""Shows the guard's note to a model, which a callback cannot do."""

from collections.abc import Callable

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from runvitals.adapters.langgraph.scope import Scope

ScopeFinder = Callable[[RunnableConfig], Scope | None]


def steering_step(scope_for: ScopeFinder) -> Runnable[LanguageModelInput, LanguageModelInput]:
    def with_note(prompt: LanguageModelInput, config: RunnableConfig) -> LanguageModelInput:
        if isinstance(prompt, PromptValue):
            messages = prompt.to_messages()
        else:
            messages = convert_to_messages([prompt] if isinstance(prompt, str) else prompt)
        scope = scope_for(config)
        note = scope.steer(messages) if scope else None
        return [*messages, HumanMessage(note)] if note else prompt

    return RunnableLambda(with_note, name="runvitals_guard")
