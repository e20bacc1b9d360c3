from lrp._cli import main

main()
