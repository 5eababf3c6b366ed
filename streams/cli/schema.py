"""`runvitals schema`."""

import click
import orjson

from runvitals.schemas import event_schema, incident_schema, verdict_schema

_SCHEMAS = {"event": event_schema, "verdict": verdict_schema, "incident": incident_schema}


@click.command()
@click.argument("record", type=click.Choice(list(_SCHEMAS), case_sensitive=False))
def command(record: str) -> None:
    """Print the JSON Schema of an event, a verdict change or an incident."""
    click.echo(orjson.dumps(_SCHEMAS[record](), option=orjson.OPT_INDENT_2))
