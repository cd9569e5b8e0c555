"""Whose voice it is: voice prints, and what they tell within a call and between calls."""
