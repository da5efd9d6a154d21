"""The tables. The format version is the number of migrations that a store has had.

A released migration never changes: add a new one. Names in braces are each database's own spelling.
"""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE backscroll_conversations (
            id {id},
            name TEXT NOT NULL UNIQUE,
            secret TEXT NOT NULL UNIQUE,
            seq BIGINT NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            updated DOUBLE PRECISION NOT NULL,
            temporary BIGINT NOT NULL DEFAULT 0)""",
        """CREATE TABLE backscroll_records (
            conversation BIGINT NOT NULL,
            seq BIGINT NOT NULL,
            kind TEXT NOT NULL,
            anchor BIGINT NOT NULL,
            digest {bytes} NOT NULL,
            body {bytes} NOT NULL,
            time DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (conversation, seq)) {clustered}""",
        """CREATE TABLE backscroll_blobs (
            conversation BIGINT NOT NULL,
            digest {bytes} NOT NULL,
            seq BIGINT NOT NULL,
            data {bytes} NOT NULL,
            PRIMARY KEY (conversation, digest))""",
        # Graph checkpoints. Names are bytes, so that any text is allowed and every database sorts them alike.
        """CREATE TABLE backscroll_threads (
            id {id},
            name {bytes} NOT NULL UNIQUE,
            epoch BIGINT NOT NULL,
            revision BIGINT NOT NULL,
            updated DOUBLE PRECISION NOT NULL)""",
        """CREATE TABLE backscroll_pieces (
            thread BIGINT NOT NULL,
            digest {bytes} NOT NULL,
            refs {bytes} NOT NULL,
            data {bytes} NOT NULL,
            PRIMARY KEY (thread, digest))""",
        """CREATE TABLE backscroll_checkpoints (
            thread BIGINT NOT NULL,
            namespace {bytes} NOT NULL,
            checkpoint {bytes} NOT NULL,
            run {bytes},
            base {bytes},
            data {bytes} NOT NULL,
            PRIMARY KEY (thread, namespace, checkpoint)) {clustered}""",
        "CREATE INDEX backscroll_runs ON backscroll_checkpoints (run) WHERE run IS NOT NULL",
        """CREATE TABLE backscroll_writes (
            thread BIGINT NOT NULL,
            namespace {bytes} NOT NULL,
            checkpoint {bytes} NOT NULL,
            task {bytes} NOT NULL,
            data {bytes} NOT NULL,
            PRIMARY KEY (thread, namespace, checkpoint, task)) {clustered}""",
    ),
    (
        "ALTER TABLE backscroll_conversations ADD COLUMN owner TEXT",
        "ALTER TABLE backscroll_conversations ADD COLUMN parent TEXT",
        "ALTER TABLE backscroll_conversations ADD COLUMN indexed BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE backscroll_conversations ADD COLUMN indexed_seq BIGINT NOT NULL DEFAULT 0",
        "CREATE INDEX backscroll_owners ON backscroll_conversations (owner) WHERE owner IS NOT NULL",
        "CREATE INDEX backscroll_parents ON backscroll_conversations (parent) WHERE parent IS NOT NULL",
        """CREATE TABLE backscroll_owner_pins (
            owner TEXT NOT NULL,
            digest {bytes} NOT NULL,
            text {bytes} NOT NULL,
            time DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (owner, digest))""",
        # The rest can be made again from the records. store/full_text.py and log/snapshot.py explain it.
        """CREATE TABLE backscroll_entries (
            id {integer} PRIMARY KEY,
            time DOUBLE PRECISION NOT NULL,
            length INTEGER NOT NULL{terms_column})""",
        "{word_index}",
        "{word_list}",
        "CREATE TABLE backscroll_vectors (id {integer} PRIMARY KEY, model TEXT NOT NULL, vector {bytes} NOT NULL)",
        "CREATE TABLE backscroll_snapshots (conversation {integer} PRIMARY KEY, data {bytes} NOT NULL)",
    ),
    (
        """CREATE TABLE backscroll_profile (
            owner TEXT NOT NULL,
            topic {bytes} NOT NULL,
            conversation TEXT NOT NULL,
            entry BIGINT NOT NULL,
            quote {bytes} NOT NULL,
            time DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL,
            PRIMARY KEY (owner, topic, conversation, entry))""",
        "CREATE INDEX backscroll_profile_sources ON backscroll_profile (conversation)",
        "CREATE INDEX backscroll_responses ON backscroll_records (digest) WHERE kind = 'response'",
        # Deleted conversations, for as long as others may still hold what they recalled from them.
        """CREATE TABLE backscroll_deleted (
            name TEXT PRIMARY KEY,
            owner TEXT,
            parent TEXT,
            created DOUBLE PRECISION NOT NULL)""",
        "INSERT INTO backscroll_deleted (name, created) SELECT '', 0 FROM backscroll_conversations LIMIT 1",
        # Words are told apart in a new way, so the index starts empty. Searches fill it again.
        "{empty_word_index}",
        "DELETE FROM backscroll_entries",
        "DELETE FROM backscroll_vectors",
        "UPDATE backscroll_conversations SET indexed = 0, indexed_seq = 0 WHERE indexed > 0",
    ),
)
