from jevtime.cli import main

main()
