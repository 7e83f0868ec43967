"""Entry point for `python -m wayside`."""

from wayside.cli import main

if __name__ == "__main__":
    main()
