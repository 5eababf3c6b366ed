"""Questions about history: replay, trends, calibration, and the reports of all three."""
