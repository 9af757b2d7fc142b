"""`python -m maxpool` is the `maxpool` command."""

from .cli import main

if __name__ == "__main__":
    main()
