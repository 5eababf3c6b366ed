"""The scenes, timed so that their verdicts arrive one after another."""

from runvitals.streams.demo import healthy, payments, together, troubled
from runvitals.streams.demo.scene import Scene

LASTS_S = 30

SCENES = (
    Scene("catalog-sync", "importer", "data", "calls one tool for 14 pages", 0, healthy.paginate),
    Scene("fx-rates", "importer", "data", "backs off from a rate limit", 1, healthy.back_off),
    Scene("big-refund", "support", "support", "waits for an approval", 1.5, healthy.await_approval),
    Scene("ticket-8841", "researcher", "support", "searches, reads, searches", 0, troubled.go_in_circles),
    Scene("nightly-export", "exporter", "data", "advances, but too slowly", 4, troubled.export_slowly),
    Scene("order-1042", "checkout", "billing", "loses a reply, retries", 8, payments.charge_twice),
    Scene("order-1043", "checkout", "billing", "loses a reply, looks first", 16, payments.charge_once),
    Scene("board-report", "analyst", "finance", "says the PDF is saved", 16, troubled.claim_success),
    Scene(
        "carrier_rates",
        "shipping",
        "billing",
        "is down, and 12 runs fail",
        19,
        together.share_a_dead_tool,
        True,
    ),
    Scene("release-77", "supervisor", "data", "restarts a doomed child", 23, together.respawn, True),
)
