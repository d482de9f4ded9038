"""People whom an organisation vouches for, with an ID token or a client certificate."""
