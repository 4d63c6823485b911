"""What the lists earn: purchases credited to shelves, and to the arms of A/B tests."""
