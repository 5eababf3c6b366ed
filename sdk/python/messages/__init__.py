"""What models and tools say, in one shape. The adapters and the importers both read through it."""
