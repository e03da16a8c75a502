from guard.cli import main

main(prog_name="turnguard")
