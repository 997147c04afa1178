from dactylo.cli import main

main()
