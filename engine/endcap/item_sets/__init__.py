"""Lists that start from items instead of a user: alternatives, grouped for comparing, and complements."""
