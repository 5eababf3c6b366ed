"""Reports on coding agents from their hooks, and guards them. docs/hooks.md is the manual.

Each hook is a new process that the agent waits for, and most of its time goes on imports. So what `running`
imports at once leaves out click, rich, pathlib, logging and the network.
"""
