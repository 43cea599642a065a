from tests.store.conftest import new_place, place, spare_databases  # noqa: F401
