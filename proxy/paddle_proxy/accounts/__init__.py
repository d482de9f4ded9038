"""Accounts, and the tokens and passwords that prove them."""
