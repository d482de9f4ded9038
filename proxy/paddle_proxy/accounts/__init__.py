"""The stores of accounts and guests, and the tokens and passwords that authenticate them."""
