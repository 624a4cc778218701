from foliax.cli import main

main()
