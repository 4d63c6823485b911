"""Live events, what they weigh, and changes to the catalogue."""
