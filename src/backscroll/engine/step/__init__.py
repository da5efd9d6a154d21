"""One step: fitting one request, within limits that the answers of the provider correct."""
