"""Maps one message onto parts, whichever API or framework shaped it."""

from runvitals.streams.sources.importer import shaped
from runvitals.streams.sources.messages import bodies, langchain, pydantic_ai, responses, roles
from runvitals.streams.sources.parts import Part

# In the order of recognition.
_DIALECTS = (
    (roles.recognises, roles.read),
    (langchain.recognises, langchain.read),
    (pydantic_ai.recognises, pydantic_ai.read),
    (responses.recognises, responses.read),
    (bodies.is_response, bodies.read_response),
)


def is_message(value: object) -> bool:
    return isinstance(value, dict) and any(recognises(value) for recognises, _ in _DIALECTS)


def read_message(value: object, path: str) -> list[Part]:
    """A bad message raises InvalidEvent, and gives no part."""
    message = value if isinstance(value, dict) else shaped(value, dict, path)
    read = next((read for recognises, read in _DIALECTS if recognises(message)), roles.read)
    return list(read(message, path))
