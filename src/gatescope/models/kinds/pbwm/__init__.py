"""A model of gating in the prefrontal cortex and basal ganglia, which learns from reward."""
