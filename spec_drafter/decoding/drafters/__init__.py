"""Drafters: anything that proposes next tokens."""
