from paddlectl.cli import main

main(prog_name="paddlectl")
