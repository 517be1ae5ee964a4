from jevbench.cli.main import main

main()
