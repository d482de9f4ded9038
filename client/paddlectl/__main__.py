from paddlectl.cli import main

main()
