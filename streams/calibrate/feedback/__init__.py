"""What people said of alarms as they resolved them: labels, and the changes that prevent the false ones."""
