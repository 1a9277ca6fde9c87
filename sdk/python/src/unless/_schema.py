"""The tables of the outbox and the inbox."""

from typing import Final

# It is one statement, because not every driver takes several. The lock is the one under which a relay makes them.
POSTGRES_SCHEMA: Final = """\
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('unless_format'));
    IF to_regclass('unless_outbox') IS NULL THEN
        CREATE TABLE unless_outbox (
            seq          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            namespace    TEXT NOT NULL,
            format       INTEGER NOT NULL,
            kind         TEXT NOT NULL,
            action_key   BYTEA NOT NULL,
            command      TEXT NOT NULL,
            payload      BYTEA,
            written_at   BIGINT NOT NULL,
            retry_at     BIGINT NOT NULL DEFAULT 0,
            attempts     INTEGER NOT NULL DEFAULT 0,
            problem      TEXT NOT NULL DEFAULT '',
            parked       BOOLEAN NOT NULL DEFAULT FALSE
        );
        CREATE INDEX unless_outbox_key ON unless_outbox (kind, action_key, seq);
        CREATE INDEX unless_outbox_open ON unless_outbox (namespace, seq) WHERE retry_at = 0 AND NOT parked;
    END IF;
    IF to_regclass('unless_inbox') IS NULL THEN
        CREATE TABLE unless_inbox (
            namespace    TEXT NOT NULL,
            business_key BYTEA NOT NULL,
            done_at      BIGINT NOT NULL,
            PRIMARY KEY (namespace, business_key)
        );
        CREATE INDEX unless_inbox_age ON unless_inbox (namespace, done_at);
    END IF;
END $$"""
"""SQL that makes the tables unless they exist, for a migration or a test's database."""
