"""Turns OpenTelemetry spans into events. Only `protobuf_export` and `handler` need the `serve` extra."""
