"""Judges recorded history with the fold that the worker runs."""
