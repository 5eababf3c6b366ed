"""Makes events of files, spans and hooks. It imports nothing here, so that a hook starts quickly."""
