from paddle_controller.cli import main

main()
