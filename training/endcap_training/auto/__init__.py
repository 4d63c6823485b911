"""The default answer: the cheap sources, and the ranker that combines them with the neural ones."""
