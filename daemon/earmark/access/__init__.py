"""Who may connect: addresses, tokens and TLS."""
