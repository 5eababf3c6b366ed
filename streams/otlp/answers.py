from runvitals.streams.otlp.handler import refusal as refusal
