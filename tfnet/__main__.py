"""`python -m tfnet` is the `tfnet` command."""

from tfnet.cli import main

if __name__ == "__main__":
    main(prog_name="tfnet")
