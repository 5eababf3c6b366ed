"""Each kind of receiver: its settings, how it wants a message, and what it asks of a sender."""

from runvitals.streams.notify.delivery import ReceiverDelivery
from runvitals.streams.notify.receivers import alertmanager, apprise, pagerduty, slack, webhook
from runvitals.streams.notify.routes import Receiver

KINDS: dict[str, tuple[type[Receiver], type[ReceiverDelivery]]] = {
    "alertmanager": (alertmanager.Alertmanager, alertmanager.RenewingDelivery),
    "apprise": (apprise.Apprise, ReceiverDelivery),
    "pagerduty": (pagerduty.PagerDuty, pagerduty.PacedDelivery),
    "slack": (slack.Slack, ReceiverDelivery),
    "webhook": (webhook.Webhook, ReceiverDelivery),
}
