from topictide.tui.cli.main import main

main()
