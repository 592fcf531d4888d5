from thinkact.cli.app import main

main()
