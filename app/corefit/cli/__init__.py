"""The command line. Each command imports what it needs, so that all of them start quickly."""


def main() -> None:
    from corefit.cli.app import app

    app(prog_name="corefit")
