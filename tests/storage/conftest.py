from storage.postgres import any_store, postgres_server, postgres_url  # noqa: F401
