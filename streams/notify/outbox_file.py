"""Import it from `sqlite_files`."""

from runvitals.streams.sqlite_files import OUTBOX_FILE as OUTBOX_FILE
