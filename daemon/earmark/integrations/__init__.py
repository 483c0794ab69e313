"""Earmark inside the frameworks that voice agents are built with. Each needs its extra."""
