"""Who may connect: addresses, accounts, tokens and TLS."""
