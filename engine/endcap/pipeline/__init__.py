"""From a batch of requests to a batch of ranked lists."""
