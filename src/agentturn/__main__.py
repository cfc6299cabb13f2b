from agentturn.cli import main

main()
