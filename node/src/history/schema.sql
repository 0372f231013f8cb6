-- Version 1 of data/history.db. Times are milliseconds since 1970.

CREATE TABLE runs(
    id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT NOT NULL, run TEXT, ended INTEGER,
    spent_ms INTEGER NOT NULL DEFAULT 0);
CREATE INDEX runs_by_end ON runs(ended);

CREATE TABLE deliveries(
    stream TEXT NOT NULL, message INTEGER NOT NULL, incoming INTEGER NOT NULL, applied INTEGER,
    origin TEXT NOT NULL, destination TEXT NOT NULL, inbox TEXT NOT NULL, job TEXT NOT NULL, run INTEGER NOT NULL,
    items TEXT NOT NULL,
    -- 0 until a chore takes it, and NULL if none is to.
    chore INTEGER,
    unconfirmed INTEGER NOT NULL DEFAULT 0,
    UNIQUE(stream, incoming, message));
CREATE INDEX deliveries_by_time ON deliveries(applied);
CREATE INDEX pending_deliveries ON deliveries(stream, incoming, message) WHERE applied IS NULL;
CREATE INDEX deliveries_by_chore ON deliveries(chore) WHERE chore NOT NULL;

CREATE TABLE chores(
    id INTEGER PRIMARY KEY, stream TEXT NOT NULL, message INTEGER NOT NULL, origin TEXT NOT NULL,
    inbox TEXT NOT NULL, job TEXT NOT NULL, run INTEGER NOT NULL, is_due INTEGER NOT NULL DEFAULT 0,
    done TEXT NOT NULL DEFAULT '[]', UNIQUE(stream, message));

CREATE TABLE losses(
    origin TEXT NOT NULL, stream TEXT NOT NULL, time INTEGER NOT NULL, is_open INTEGER NOT NULL, loss TEXT NOT NULL,
    PRIMARY KEY(origin, stream));
CREATE INDEX losses_by_time ON losses(time);

CREATE TABLE news(id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, run INTEGER, missed TEXT);

CREATE TABLE agendas(job TEXT PRIMARY KEY, agenda TEXT NOT NULL);
CREATE TABLE pauses(job TEXT PRIMARY KEY);
CREATE TABLE successes(job TEXT PRIMARY KEY, run INTEGER NOT NULL);
CREATE TABLE failures(job TEXT PRIMARY KEY, run INTEGER NOT NULL);
CREATE TABLE retries(run INTEGER PRIMARY KEY, job TEXT NOT NULL, retry TEXT NOT NULL);
