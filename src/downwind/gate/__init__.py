"""The gate's rules, as pure functions. docs/gate.md states them in words."""
