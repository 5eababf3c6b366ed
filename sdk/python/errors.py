class RunvitalsError(Exception):
    """A failure that the user can mend. Its message is one line that names the cause."""


class InvalidEvent(ValueError):
    """Why some input is no event. It names the field and never quotes a value, which could be content."""

    def __init__(self, problem: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.problem = problem
        self.field = field
