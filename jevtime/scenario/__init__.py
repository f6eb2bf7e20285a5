"""Scenario and case files into typed, checked values."""
