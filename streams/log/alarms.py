"""Which alarms stand, going by the records alone."""

from runvitals.verdicts import SEVERITY_RANK, Incident, Severity, VerdictChange

AlarmKey = tuple[str, str, str | None]


def alarm_key(change: VerdictChange) -> AlarmKey:
    """The same for all records of one check of one run, or of one group."""
    if isinstance(change, Incident):
        return "", change.check, change.group
    return change.run_id, change.check, change.subject


class OpenAlarms:
    def __init__(self, lowest: Severity = "warning") -> None:
        self.standing: dict[AlarmKey, VerdictChange] = {}
        self._lowest_rank = SEVERITY_RANK[lowest]

    def follow(self, change: VerdictChange) -> bool:
        """Returns whether the change raises an alarm or ends one."""
        ended = [alarm_key(change)]
        if "run_closed" in change.evidence:
            ended += [key for key in self.standing if key[0] == change.run_id]
        ends_one = any([self.standing.pop(key, None) for key in ended])  # noqa: C419 (each must be popped)
        if SEVERITY_RANK[change.severity] < self._lowest_rank:
            return ends_one
        self.standing[ended[0]] = change
        return True
