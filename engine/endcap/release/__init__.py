"""What a training leaves for serving, and where it is kept."""
