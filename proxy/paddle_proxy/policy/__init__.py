"""The Casbin policy and the limits: parsing, enforcing, editing and storing them."""
