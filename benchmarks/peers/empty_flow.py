"""The least that a release could cost: its libraries, and a flow that does nothing."""

from importlib import import_module

from prefect import flow

LIBRARIES = ("great_expectations", "pandas", "pyarrow.parquet", "sklearn.dummy", "sklearn.pipeline")


@flow
def empty() -> None:
    pass


if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    empty()
