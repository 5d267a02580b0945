-- Each sender's latest write or removal of an artifact, so that none is made twice, or after a later one.
CREATE TABLE artifact_changes (
    namespace TEXT NOT NULL,
    session TEXT NOT NULL,
    sender BIGINT NOT NULL,
    number BIGINT NOT NULL,
    time BIGINT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (namespace, session, sender)
);
