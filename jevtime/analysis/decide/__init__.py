"""Limits, the choice, the gate, capacity, cascades and factors. They conclude only from figures."""
