from lookonce.cli import main

main()
