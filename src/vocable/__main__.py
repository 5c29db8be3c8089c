from vocable.cli.main import main

main()
