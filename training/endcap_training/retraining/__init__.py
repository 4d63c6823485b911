"""What a training takes over from the store and from the last release."""
