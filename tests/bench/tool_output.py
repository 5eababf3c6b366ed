"""Tool output as agents meet it, in pieces of 4 KB: a third each of code, logs and JSON."""

import argparse
import asyncio
import json
import random
import unittest
from datetime import datetime, timedelta
from pathlib import Path

SIZE = 4096
EACH = 200


def samples():
    rng = random.Random(1)
    return [piece for three in zip(_code(), _logs(rng), _json(rng), strict=False) for piece in three]


def _code():
    """Python's own library, with line numbers as a file viewer shows them."""
    files = [Path(argparse.__file__)]
    files += [
        path for each in (asyncio, unittest) for path in sorted(Path(each.__file__).parent.glob("*.py"))
    ]
    lines = (each for path in files for each in enumerate(path.read_text("utf-8").splitlines(), start=1))
    text = "".join(f"{number:6}\t{line}\n" for number, line in lines)
    return [text[start : start + SIZE] for start in range(0, EACH * SIZE, SIZE)]


def _logs(rng):
    at = datetime(2026, 1, 5, 9)
    while True:
        lines = []
        while sum(map(len, lines)) < SIZE:
            at += timedelta(milliseconds=rng.randrange(900))
            order, took = rng.randrange(10**5), rng.randrange(1, 400)
            message = rng.choice(
                [
                    f"INFO GET /api/orders/{order} 200 in {took}ms request_id={rng.getrandbits(64):016x}",
                    f"DEBUG pool has {took % 20} idle connections to db-{order % 3}.internal:5432",
                    f"WARNING retrying the payment of order {order} after {took / 100:.2f}s",
                    f"INFO tests/test_orders.py::test_refund_{order} PASSED",
                ]
            )
            lines.append(f"{at.isoformat(timespec='milliseconds')}Z {message}\n")
        yield "".join(lines)


def _json(rng):
    while True:
        orders = [
            {
                "id": f"order_{rng.getrandbits(40):010x}",
                "status": rng.choice(["paid", "shipped", "refunded"]),
                "created_at": f"2026-01-{rng.randrange(1, 29):02}T{rng.randrange(24):02}:15:00Z",
                "total": rng.randrange(10**5) / 100,
                "items": [{"sku": f"SKU-{rng.randrange(9999)}", "name": "Desk lamp", "quantity": 2}],
            }
            for _ in range(23)
        ]
        yield json.dumps({"orders": orders, "has_more": True})
