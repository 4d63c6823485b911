"""What a training says of its result: a few plain lines, and a page."""
