"""Compares what the workers wrote with a replay of the events topic."""

from dataclasses import dataclass, field

import orjson


@dataclass
class Comparison:
    """Each list holds the records at fault."""

    records: int = 0
    repeats: int = 0
    lost: list = field(default_factory=list)
    wrong: list = field(default_factory=list)
    conflicting: list = field(default_factory=list)
    out_of_order: list = field(default_factory=list)

    def __str__(self):
        return (
            f"{self.records:,} records: {len(self.lost)} lost, {len(self.wrong)} wrong, "
            f"{len(self.conflicting)} conflicting, {len(self.out_of_order)} out of order; "
            f"{self.repeats:,} identical repeats"
        )

    def problems(self):
        kinds = ("lost", "wrong", "conflicting", "out_of_order")
        return [
            f"{len(found)} {kind}, such as {found[0]}" for kind in kinds if (found := getattr(self, kind))
        ]


def compare(values, replayed):
    """`values` are a topic's, each partition's in order. `replayed` has each run's or group's records."""
    result, first_copies = Comparison(), {}
    for value in values:
        record_id = orjson.loads(value)["id"]
        if record_id not in first_copies:
            first_copies[record_id] = value
        elif value == first_copies[record_id]:
            result.repeats += 1
        else:
            result.conflicting.append(value)
    result.records = len(first_copies)
    place = {value: number for number, value in enumerate(first_copies.values())}
    expected = {value for records in replayed.values() for value in records}
    result.wrong = [value for value in place if value not in expected]
    for records in replayed.values():
        result.lost += [value for value in records if value not in place]
        places = [place[value] for value in records if value in place]
        if places != sorted(places):
            result.out_of_order.append(records[0])
    return result
