from paddle_sandbox.cli import main

main()
