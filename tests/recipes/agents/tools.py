"""What every recipe's agent can call. The agents know nothing of runvitals."""

TASK = "Help the customer."


def search(query: str) -> str:
    """Search the help pages.

    Args:
        query: What to look for.
    """
    return (
        "No results." if query == "refund policy" else f"Three pages are about {query}, and the first fits."
    )


def refund_order(order_id: str) -> str:
    """Pay an order back.

    Args:
        order_id: Which order.
    """
    raise TimeoutError("The payment provider timed out.")


TOOLS = [search, refund_order]


def call(name, arguments):
    """For a loop that is written by hand."""
    try:
        return {tool.__name__: tool for tool in TOOLS}[name](**arguments)
    except Exception as error:
        return f"Error: {error}"
