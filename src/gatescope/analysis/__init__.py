"""Measurements: functions from models and trials to tables."""
