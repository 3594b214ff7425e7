from snpcore.cli import main

main()
