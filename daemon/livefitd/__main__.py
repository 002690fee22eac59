from livefitd.cli.main import main

main(prog_name="livefit")
