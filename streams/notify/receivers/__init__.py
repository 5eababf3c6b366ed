"""Each kind of receiver: its settings, how it wants a message, and what it asks of a sender."""

from runvitals.streams.notify.receivers.alertmanager import Alertmanager, RenewingDelivery
from runvitals.streams.notify.receivers.apprise import Apprise
from runvitals.streams.notify.receivers.pagerduty import PacedDelivery, PagerDuty
from runvitals.streams.notify.receivers.slack import Slack
from runvitals.streams.notify.receivers.webhook import Webhook

KINDS = {kind.kind: kind for kind in (Alertmanager, Apprise, PagerDuty, Slack, Webhook)}
OWN_DELIVERIES = {Alertmanager.kind: RenewingDelivery, PagerDuty.kind: PacedDelivery}
