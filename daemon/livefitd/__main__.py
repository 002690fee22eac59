from importlib.util import find_spec


def run() -> None:
    if find_spec("click") is None:
        raise SystemExit(
            "this install has the client library alone; the command needs `pip install .`"
        )
    from livefitd.cli.main import main

    main(prog_name="livefit")


if __name__ == "__main__":
    run()
