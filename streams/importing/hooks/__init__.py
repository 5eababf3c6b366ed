"""Reports on coding agents from their hooks, and guards them. docs/hooks.md is the manual."""
