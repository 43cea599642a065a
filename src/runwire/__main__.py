from runwire.cli.main import main

main()
