-- One schema for every database. What stands in angle brackets is spelled by each dialect, in the
-- catalog's dialect.rs. Columns are integers, text or bytes, which is what all of them read alike.
-- Times named *_ms are by the database's clock.

-- It has one row. Each transaction on a database server locks that, so that writers take turns.
CREATE TABLE counters (
    id <id>,
    catalog_name <name>,
    -- No tombstone's id is used twice.
    last_tombstone <int> NOT NULL DEFAULT 0,
    -- For the metrics.
    bytes_archived <int> NOT NULL DEFAULT 0,
    bytes_stored <int> NOT NULL DEFAULT 0,
    task_retries <int> NOT NULL DEFAULT 0
) <table>;
INSERT INTO counters (id) VALUES (1);

-- On a database server, a process is alive until its lease runs out.
CREATE TABLE leases (
    owner <name> NOT NULL PRIMARY KEY,
    expires_ms <int> NOT NULL
) <clustered table>;

-- Work that one process does for all: cleaning, and scanning a source.
CREATE TABLE duties (
    name <name> NOT NULL PRIMARY KEY,
    owner <name> NOT NULL
) <clustered table>;

CREATE TABLE stores (
    id <id>,
    name <long name> NOT NULL UNIQUE
) <table>;

CREATE TABLE datasets (
    id <id>,
    name <name> NOT NULL UNIQUE,
    -- The zone of event times that have no offset. Null is UTC.
    zone <name>,
    -- How long an archive is kept after its publication. Null is for ever.
    retain_ms <int>,
    -- How long an expired archive stays in its store, for searches that are reading it.
    grace_ms <int> NOT NULL DEFAULT 3600000,
    -- Why it is under a legal hold, if it is.
    hold_reason <text>,
    deleted <int> NOT NULL DEFAULT 0,
    created_ms <int> NOT NULL
) <table>;

-- Where each dataset has had archives.
CREATE TABLE directories (
    dataset_id <int> NOT NULL,
    store_id <int> NOT NULL,
    object_key <key> NOT NULL,
    PRIMARY KEY (dataset_id, store_id, object_key)
) <clustered table>;

-- One version of one source file.
CREATE TABLE objects (
    id <id>,
    store_id <int> NOT NULL,
    object_key <key> NOT NULL,
    version <name> NOT NULL,
    size <int> NOT NULL,
    modified_ns <int> NOT NULL,
    -- 1 if its key has another version.
    has_siblings <int> NOT NULL DEFAULT 0,
    UNIQUE (store_id, object_key, version)
) <table>;
CREATE INDEX objects_with_siblings ON objects (has_siblings, store_id, object_key, modified_ns, id) <only siblings>;

-- Whether the content of one version of a key begins with all of another's.
CREATE TABLE growths (
    older_id <int> NOT NULL,
    newer_id <int> NOT NULL,
    grew <int> NOT NULL,
    PRIMARY KEY (older_id, newer_id)
) <clustered table>;

-- A location that the service keeps archiving. One that is removed keeps its row, and so its id.
CREATE TABLE sources (
    id <id>,
    config <bytes> NOT NULL,
    removed <int> NOT NULL DEFAULT 0,
    -- The greatest key that a scan has seen.
    last_key <key> NOT NULL,
    scanned_ms <int>,
    rescanned_ms <int>,
    scan_error <text>,
    queue_error <text>,
    job_error <text>,
    job_failed_ms <int>
) <table>;

-- A source's objects that are not archived yet. While job_id is 0 they are gathering.
CREATE TABLE source_objects (
    source_id <int> NOT NULL,
    object_id <int> NOT NULL,
    job_id <int> NOT NULL DEFAULT 0,
    size <int> NOT NULL,
    added_ms <int> NOT NULL,
    PRIMARY KEY (source_id, object_id)
) <clustered table>;
CREATE INDEX source_objects_by_job ON source_objects (job_id, source_id, object_id);

CREATE TABLE jobs (
    id <id>,
    -- The caller's idempotency key or a random one, and a digest of what came with it.
    request_key <name> NOT NULL UNIQUE,
    request_digest <name> NOT NULL,
    config <bytes> NOT NULL,
    dataset <name> NOT NULL,
    source_id <int>,
    retry_of <int>,
    status <name> NOT NULL,
    message <text>,
    -- Empty while any coordinator may take it, and null once it has ended.
    owner <name>,
    -- 1 once job_objects is complete.
    listed <int> NOT NULL DEFAULT 0,
    -- The current attempt. A finished job keeps it until the runner has let go of it.
    attempt_key <name>,
    plan_sealed <int> NOT NULL DEFAULT 0,
    runner_job_id <long name>,
    objects_archived <int> NOT NULL DEFAULT 0,
    objects_skipped <int> NOT NULL DEFAULT 0,
    objects_expired <int> NOT NULL DEFAULT 0,
    objects_failed <int> NOT NULL DEFAULT 0,
    objects_decoded <int> NOT NULL DEFAULT 0,
    source_bytes_planned <int> NOT NULL DEFAULT 0,
    source_bytes_settled <int> NOT NULL DEFAULT 0,
    uncompressed_bytes <int> NOT NULL DEFAULT 0,
    compressed_bytes <int> NOT NULL DEFAULT 0,
    sources_deleted <int> NOT NULL DEFAULT 0,
    sources_compressed <int> NOT NULL DEFAULT 0,
    created_ms <int> NOT NULL,
    finished_ms <int>
) <table>;
CREATE INDEX jobs_by_status ON jobs (status, id);
CREATE INDEX jobs_by_attempt ON jobs (attempt_key);
CREATE INDEX jobs_by_owner ON jobs (owner, id);

-- A job's objects, in the order that archives take them. A finished job keeps the unarchived ones.
CREATE TABLE job_objects (
    job_id <int> NOT NULL,
    sort_key <int> NOT NULL,
    object_id <int> NOT NULL,
    PRIMARY KEY (job_id, sort_key)
) <clustered table>;

-- Why an object failed, or a warning about one that did not.
CREATE TABLE job_notes (
    job_id <int> NOT NULL,
    object_id <int> NOT NULL,
    failed <int> NOT NULL,
    message <text> NOT NULL,
    PRIMARY KEY (job_id, object_id)
) <clustered table>;

-- The sealed plan of an attempt.
CREATE TABLE tasks (
    attempt_key <name> NOT NULL,
    task_index <int> NOT NULL,
    output <bytes>,
    PRIMARY KEY (attempt_key, task_index)
) <clustered table>;

CREATE TABLE task_inputs (
    attempt_key <name> NOT NULL,
    task_index <int> NOT NULL,
    policy <bytes> NOT NULL,
    input <bytes> NOT NULL,
    PRIMARY KEY (attempt_key, task_index)
) <table>;

-- The one place of an object in a dataset. While archive_id is 0, the row is the job's claim.
CREATE TABLE placements (
    dataset_id <int> NOT NULL,
    object_id <int> NOT NULL,
    job_id <int> NOT NULL,
    archive_id <int> NOT NULL DEFAULT 0,
    ordinal <int> NOT NULL DEFAULT 0,
    content_size <int> NOT NULL DEFAULT 0,
    -- The hash of its content, and after it that of its container if it has one.
    hashes <bytes>,
    -- 1 once its archive has expired. The row stays, so that no scan takes the object again.
    expired <int> NOT NULL DEFAULT 0,
    PRIMARY KEY (dataset_id, object_id)
) <clustered table>;
CREATE INDEX placements_by_archive ON placements (archive_id, job_id);

CREATE TABLE archives (
    id <id>,
    name <name> NOT NULL UNIQUE,
    dataset_id <int> NOT NULL,
    store_id <int> NOT NULL,
    object_key <key> NOT NULL,
    -- staged, published, marked, expired, or deleted
    state <name> NOT NULL,
    owner <name> NOT NULL,
    -- Its manifest's objects, and how many of them have their place here.
    object_count <int> NOT NULL DEFAULT 0,
    placed_count <int> NOT NULL DEFAULT 0,
    content_size <int> NOT NULL DEFAULT 0,
    size <int> NOT NULL DEFAULT 0,
    -- Its event times, in microseconds. Floating ones have no offset, and are taken for UTC here.
    first_time <int>,
    last_time <int>,
    times_floating <int> NOT NULL DEFAULT 0,
    times_unknown <int> NOT NULL DEFAULT 0,
    -- 1 once its fields are in the table of fields.
    surveyed <int> NOT NULL DEFAULT 0,
    published_ms <int>
) <table>;
CREATE INDEX archives_by_dataset ON archives (dataset_id, id);
CREATE INDEX archives_by_state ON archives (state, dataset_id, published_ms);

CREATE TABLE fields (
    dataset_id <int> NOT NULL,
    path <key> NOT NULL,
    kind <name> NOT NULL,
    PRIMARY KEY (dataset_id, path, kind)
) <clustered table>;

-- The sources that an ended job is to delete, until their archive has been read back.
CREATE TABLE spent_sources (
    job_id <int> NOT NULL,
    archive_id <int> NOT NULL,
    object_id <int> NOT NULL,
    PRIMARY KEY (job_id, archive_id, object_id)
) <clustered table>;

CREATE TABLE tombstones (
    id <id>,
    -- leftover, source, or marker, which becomes archive once the marker is gone
    kind <name> NOT NULL,
    store_id <int> NOT NULL,
    object_key <key> NOT NULL,
    reason <name> NOT NULL,
    size <int> NOT NULL DEFAULT 0,
    dataset_id <int> NOT NULL DEFAULT 0,
    archive_id <int> NOT NULL DEFAULT 0,
    -- These three are a source's.
    object_id <int> NOT NULL DEFAULT 0,
    job_id <int> NOT NULL DEFAULT 0,
    write_once <int> NOT NULL DEFAULT 0,
    due_ms <int> NOT NULL,
    -- 1 once a delete may have reached the store.
    sent <int> NOT NULL DEFAULT 0
) <table>;
CREATE INDEX tombstones_by_store ON tombstones (store_id, kind, id);
CREATE INDEX tombstones_by_object ON tombstones (object_id, archive_id);

-- The record of what has been deleted. An id is that of its tombstone.
CREATE TABLE deletions (
    id <id>,
    kind <name> NOT NULL,
    store_id <int> NOT NULL,
    object_key <key> NOT NULL,
    reason <name> NOT NULL,
    size <int> NOT NULL,
    dataset_id <int> NOT NULL,
    deleted_ms <int> NOT NULL
) <table>;
CREATE INDEX deletions_by_time ON deletions (deleted_ms, id);

-- The runners' own state.
CREATE TABLE runner_jobs (
    id <name> NOT NULL PRIMARY KEY,
    state <name> NOT NULL,
    message <text>
) <clustered table>;

CREATE TABLE runner_tasks (
    runner_job_id <name> NOT NULL,
    task_index <int> NOT NULL,
    failures <int> NOT NULL DEFAULT 0,
    policy <bytes> NOT NULL,
    input <bytes> NOT NULL,
    PRIMARY KEY (runner_job_id, task_index)
) <table>;
