"""Tables, migrations, the writer, and all that differs between SQLite and PostgreSQL."""
