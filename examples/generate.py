"""Write the example inputs beside this file. They are generated, not measured."""

from pathlib import Path

from corefit import example_files

if __name__ == "__main__":
    for name in example_files.WRITERS:
        Path(__file__).with_name(name).write_bytes(example_files.content(name))
