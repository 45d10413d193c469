"""The GPU bundle: what packs it, and what runs in it."""
