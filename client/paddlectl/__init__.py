"""The command line, for users and admins. Its commands parse, call the package `paddlecloud`, and print."""
