"""The second stage of `auto`: features of candidates, and the network that orders them."""
