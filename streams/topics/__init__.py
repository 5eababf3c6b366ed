"""The topics, the formats of their records, and reading history from them."""
