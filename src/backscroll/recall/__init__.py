"""The history tools, and the files that mirror a history for agents with file tools."""
