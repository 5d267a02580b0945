-- The answer to each recent write or removal of an artifact, so that one which is sent twice is made once.
CREATE TABLE artifact_changes (
    namespace TEXT NOT NULL,
    session TEXT NOT NULL,
    id TEXT NOT NULL,
    time BIGINT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (namespace, session, id)
);
CREATE INDEX artifact_changes_by_time ON artifact_changes (time);
