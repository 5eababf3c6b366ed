"""The loop rules. `steps` feeds each step to `evidence`, `window` and `lives`; checks/loop.py tells."""
