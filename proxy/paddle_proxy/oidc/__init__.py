"""Sign-in with OpenID Connect: the issuer's keys, ID tokens and the code flow."""
