-- Columns are integers, text or bytes, which is what every supported database reads alike.
-- Times named *_ms are by the database's clock.

CREATE TABLE stores (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE datasets (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The zone of event times that have no offset. Null is UTC.
    zone TEXT,
    created_ms INTEGER NOT NULL
) STRICT;

-- One version of one source file.
CREATE TABLE objects (
    id INTEGER PRIMARY KEY,
    store_id INTEGER NOT NULL,
    object_key BLOB NOT NULL,
    version TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    -- 1 if its key has another version.
    has_siblings INTEGER NOT NULL DEFAULT 0,
    UNIQUE (store_id, object_key, version)
) STRICT;
CREATE INDEX objects_with_siblings ON objects (store_id, object_key, modified_ns, id) WHERE has_siblings = 1;

-- Whether the content of one version of a key begins with all of another's.
CREATE TABLE growths (
    older_id INTEGER NOT NULL,
    newer_id INTEGER NOT NULL,
    grew INTEGER NOT NULL,
    PRIMARY KEY (older_id, newer_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    request_key TEXT NOT NULL UNIQUE,
    config BLOB NOT NULL,
    status TEXT NOT NULL,
    message TEXT,
    owner TEXT,
    -- 1 once job_objects is complete.
    listed INTEGER NOT NULL DEFAULT 0,
    -- The current attempt. A finished job keeps it until the runner has let go of it.
    attempt_key TEXT,
    plan_sealed INTEGER NOT NULL DEFAULT 0,
    runner_job_id TEXT,
    objects_archived INTEGER NOT NULL DEFAULT 0,
    objects_skipped INTEGER NOT NULL DEFAULT 0,
    objects_failed INTEGER NOT NULL DEFAULT 0,
    objects_decoded INTEGER NOT NULL DEFAULT 0,
    source_bytes_planned INTEGER NOT NULL DEFAULT 0,
    source_bytes_settled INTEGER NOT NULL DEFAULT 0,
    uncompressed_bytes INTEGER NOT NULL DEFAULT 0,
    compressed_bytes INTEGER NOT NULL DEFAULT 0,
    created_ms INTEGER NOT NULL,
    finished_ms INTEGER
) STRICT;
CREATE INDEX jobs_by_status ON jobs (status, id);
CREATE INDEX jobs_by_attempt ON jobs (attempt_key);

-- A job's objects, in the order that archives take them. A finished job keeps the unarchived ones.
CREATE TABLE job_objects (
    job_id INTEGER NOT NULL,
    sort_key INTEGER NOT NULL,
    object_id INTEGER NOT NULL,
    PRIMARY KEY (job_id, sort_key)
) STRICT, WITHOUT ROWID;

-- Why an object failed, or a warning about one that did not.
CREATE TABLE job_notes (
    job_id INTEGER NOT NULL,
    object_id INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (job_id, object_id)
) STRICT, WITHOUT ROWID;

-- The sealed plan of an attempt.
CREATE TABLE tasks (
    attempt_key TEXT NOT NULL,
    task_index INTEGER NOT NULL,
    output BLOB,
    PRIMARY KEY (attempt_key, task_index)
) STRICT, WITHOUT ROWID;

CREATE TABLE task_inputs (
    attempt_key TEXT NOT NULL,
    task_index INTEGER NOT NULL,
    policy BLOB NOT NULL,
    input BLOB NOT NULL,
    PRIMARY KEY (attempt_key, task_index)
) STRICT;

-- The one place of an object in a dataset. While archive_id is 0, the row is the job's claim.
CREATE TABLE placements (
    dataset_id INTEGER NOT NULL,
    object_id INTEGER NOT NULL,
    job_id INTEGER NOT NULL,
    archive_id INTEGER NOT NULL DEFAULT 0,
    ordinal INTEGER NOT NULL DEFAULT 0,
    content_size INTEGER NOT NULL DEFAULT 0,
    -- The hash of its content, and after it that of its container if it has one.
    hashes BLOB,
    PRIMARY KEY (dataset_id, object_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX placements_by_archive ON placements (archive_id, job_id);

CREATE TABLE archives (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    dataset_id INTEGER NOT NULL,
    store_id INTEGER NOT NULL,
    object_key BLOB NOT NULL,
    -- staged, published, or marked
    state TEXT NOT NULL,
    owner TEXT NOT NULL,
    -- Its manifest's objects, and how many of them have their place here.
    object_count INTEGER NOT NULL DEFAULT 0,
    placed_count INTEGER NOT NULL DEFAULT 0,
    content_size INTEGER NOT NULL DEFAULT 0,
    size INTEGER NOT NULL DEFAULT 0,
    -- Its event times, in microseconds. Floating ones have no offset, and are taken for UTC here.
    first_time INTEGER,
    last_time INTEGER,
    times_floating INTEGER NOT NULL DEFAULT 0,
    times_unknown INTEGER NOT NULL DEFAULT 0,
    -- 1 once its fields are in the table of fields.
    surveyed INTEGER NOT NULL DEFAULT 0,
    published_ms INTEGER
) STRICT;
CREATE INDEX archives_by_dataset ON archives (dataset_id, id);
CREATE INDEX archives_by_state ON archives (state, id);

CREATE TABLE fields (
    dataset_id INTEGER NOT NULL,
    path BLOB NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (dataset_id, path, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE tombstones (
    store_id INTEGER NOT NULL,
    object_key BLOB NOT NULL,
    -- Tells a tombstone from a later one for the same key.
    token TEXT NOT NULL PRIMARY KEY,
    created_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The embedded runner's own state.
CREATE TABLE runner_jobs (
    id TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,
    message TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE runner_tasks (
    runner_job_id TEXT NOT NULL,
    task_index INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    policy BLOB NOT NULL,
    input BLOB NOT NULL,
    PRIMARY KEY (runner_job_id, task_index)
) STRICT;
