from sbcflow.interface.cli import main

main()
