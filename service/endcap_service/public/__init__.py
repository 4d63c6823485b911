"""The public key, which a shop's pages hold and so anyone has."""
