from paddle_proxy.cli import main

main()
