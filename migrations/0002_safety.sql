-- MySQL runs a migration again after a crash, so each statement must be safe to repeat.

-- The catalog that an archive belongs to, if that is another. Nothing deletes such an archive.
ALTER TABLE archives ADD COLUMN foreign_catalog <name>;
-- No job made these, so `rebuild` found them, and they may be anybody's.
UPDATE archives SET foreign_catalog = 'unknown' WHERE (state IN ('published', 'marked')
        OR state = 'expired' AND EXISTS (SELECT 1 FROM placements p WHERE p.archive_id = archives.id))
    AND NOT EXISTS (SELECT 1 FROM placements p WHERE p.archive_id = archives.id AND p.job_id <> 0)
    AND NOT EXISTS (SELECT 1 FROM tombstones t WHERE t.object_id = 0 AND t.archive_id = archives.id AND t.kind = 'archive');
DELETE FROM tombstones WHERE kind = 'marker' AND archive_id IN (SELECT id FROM archives WHERE foreign_catalog IS NOT NULL);
UPDATE archives SET state = 'published' WHERE state = 'expired' AND foreign_catalog IS NOT NULL;

-- The least and the greatest of its objects' keys, if they are from one store. Every machine's files count as one.
ALTER TABLE archives ADD COLUMN source_store <text>;
ALTER TABLE archives ADD COLUMN first_key <key>;
ALTER TABLE archives ADD COLUMN last_key <key>;

-- The catalogs that are gone, and whose archives this one has taken over.
CREATE TABLE predecessors (
    name <name> NOT NULL PRIMARY KEY
) <clustered table>;

-- It rises with each change to a dataset's settings. They are kept in each directory too, at the version saved there.
ALTER TABLE datasets ADD COLUMN settings_version <int> NOT NULL DEFAULT 0;
UPDATE datasets SET settings_version = 1 WHERE zone IS NOT NULL OR retain_ms IS NOT NULL OR hold_reason IS NOT NULL;
ALTER TABLE directories ADD COLUMN saved_version <int> NOT NULL DEFAULT 0;
-- Every version that this catalog has had. A copy with any other was written after a backup that it was restored from.
CREATE TABLE settings_versions (
    dataset_id <int> NOT NULL,
    version <int> NOT NULL,
    PRIMARY KEY (dataset_id, version)
) <clustered table>;
INSERT INTO settings_versions (dataset_id, version) SELECT id, 1 FROM datasets WHERE settings_version = 1;

-- Which writing of which object was deleted, so that it is recorded once.
ALTER TABLE deletions ADD COLUMN object_id <int> NOT NULL DEFAULT 0;
ALTER TABLE deletions ADD COLUMN modified_ns <int> NOT NULL DEFAULT 0;
CREATE INDEX deletions_by_object ON deletions (object_id);

-- An object that a job has left stays in its source's backlog with the reason, and job_id is -1 until it is due again.
ALTER TABLE source_objects ADD COLUMN error <text>;
ALTER TABLE source_objects ADD COLUMN failed_job <int> NOT NULL DEFAULT 0;
ALTER TABLE source_objects ADD COLUMN dataset_id <int> NOT NULL DEFAULT 0;
ALTER TABLE source_objects ADD COLUMN retry_ms <int> NOT NULL DEFAULT 0;
-- The wait after its next failure, and when a listing last had it.
ALTER TABLE source_objects ADD COLUMN wait_ms <int> NOT NULL DEFAULT 0;
ALTER TABLE source_objects ADD COLUMN seen_ms <int> NOT NULL DEFAULT 0;
ALTER TABLE sources DROP COLUMN job_error;
ALTER TABLE sources DROP COLUMN job_failed_ms;

ALTER TABLE jobs ADD COLUMN kind <name> NOT NULL DEFAULT 'compression';
-- The one machine that can run the job, if there is one, and a hash of the names of its stores.
ALTER TABLE jobs ADD COLUMN machine <name>;
ALTER TABLE jobs ADD COLUMN lane <int> NOT NULL DEFAULT 0;
-- What it waits for, which is 1 for a store and 2 for another job.
ALTER TABLE jobs ADD COLUMN waiting_for <text>;
ALTER TABLE jobs ADD COLUMN is_stalled <int> NOT NULL DEFAULT 0;

CREATE INDEX job_notes_by_object ON job_notes (object_id);

-- A runner works from the plan itself, and drops a task's input once the task is done.
DROP TABLE IF EXISTS runner_tasks;
ALTER TABLE tasks ADD COLUMN failures <int> NOT NULL DEFAULT 0;
-- The process that is running the task, and how many have died while they were.
ALTER TABLE tasks ADD COLUMN runner <name>;
ALTER TABLE tasks ADD COLUMN deaths <int> NOT NULL DEFAULT 0;

-- Objects and their places, packed in pages of neighbouring keys. A page is found by its last object.
CREATE TABLE object_pages (
    id <id>,
    store_id <int> NOT NULL,
    last_key <key> NOT NULL,
    last_id <int> NOT NULL,
    -- 1 if any of its objects may repeat another.
    has_siblings <int> NOT NULL,
    entries <bytes> NOT NULL
) <table>;
CREATE INDEX object_pages_by_key ON object_pages (store_id, last_key, last_id);
CREATE INDEX object_pages_with_siblings ON object_pages (has_siblings, store_id, last_key, last_id) <only siblings>;

-- The pages that have objects of a range of 64 ids, or of an archive, whose term is its id negated.
CREATE TABLE page_terms (
    term <int> NOT NULL,
    page_id <int> NOT NULL,
    PRIMARY KEY (term, page_id)
) <clustered table>;

-- A job's objects, in the order that archives take them. Each of the four sets has a bit for each id of the range.
-- A finished job keeps the rows that have unarchived ones.
CREATE TABLE job_members (
    job_id <int> NOT NULL,
    sort_key <int> NOT NULL,
    id_range <int> NOT NULL,
    listed <int> NOT NULL,
    unarchived <int> NOT NULL,
    -- Unarchived, and not failed.
    waiting <int> NOT NULL,
    claimed <int> NOT NULL,
    PRIMARY KEY (job_id, sort_key)
) <clustered table>;
CREATE INDEX job_members_by_range ON job_members (id_range);

-- 1 if its dataset was deleted, and pages may still have places in it. Those are void.
ALTER TABLE archives ADD COLUMN is_forgotten <int> NOT NULL DEFAULT 0;
CREATE INDEX archives_forgotten ON archives (is_forgotten);

-- What its objects took in their source, which is less than their content if they were compressed.
ALTER TABLE archives ADD COLUMN source_size <int> NOT NULL DEFAULT 0;
UPDATE archives SET source_size = (SELECT COALESCE(SUM(o.size), 0) FROM placements p JOIN objects o ON o.id = p.object_id
    WHERE p.archive_id = archives.id);
ALTER TABLE jobs ADD COLUMN source_bytes <int> NOT NULL DEFAULT 0;
UPDATE jobs SET source_bytes = CASE WHEN objects_decoded = 0 THEN uncompressed_bytes ELSE source_bytes_settled END;

-- No object's id is used twice.
ALTER TABLE counters ADD COLUMN last_object <int> NOT NULL DEFAULT 0;
UPDATE counters SET last_object = (SELECT COALESCE(MAX(id), 0) FROM objects) WHERE last_object = 0;
-- The catalog itself moves the rows of these three into the tables above, and then drops them. Under their new names,
-- an older process that is still running cannot write to them.
ALTER TABLE counters ADD COLUMN upgrade_step <int> NOT NULL DEFAULT 0;
ALTER TABLE job_objects RENAME TO old_job_objects;
ALTER TABLE placements RENAME TO old_placements;
ALTER TABLE objects RENAME TO old_objects;

-- How its logs are read, unless that is the default.
ALTER TABLE datasets ADD COLUMN reading <bytes>;
-- The version of the rules that its times were read by, and its blocks' summaries if those are not its manifest's.
ALTER TABLE archives ADD COLUMN rules <int> NOT NULL DEFAULT 0;
ALTER TABLE archives ADD COLUMN summaries <bytes>;
UPDATE archives SET surveyed = 0;
DELETE FROM fields;

-- Hashes of an object's text, and of how it starts.
CREATE TABLE fingerprints (
    object_id <int> NOT NULL PRIMARY KEY,
    fingerprint <bytes> NOT NULL
) <clustered table>;
DELETE FROM growths WHERE grew = 0;

-- The steps of a job whose work is archives, each with how many rounds it has done, and what they share.
CREATE TABLE job_steps (
    job_id <int> NOT NULL,
    step <int> NOT NULL,
    rounds <int> NOT NULL,
    content_bytes <int> NOT NULL,
    input <bytes> NOT NULL,
    PRIMARY KEY (job_id, step)
) <table>;
CREATE INDEX job_steps_by_round ON job_steps (job_id, rounds, step);
ALTER TABLE jobs ADD COLUMN findings <bytes>;
ALTER TABLE jobs ADD COLUMN records <int> NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN files <int> NOT NULL DEFAULT 0;

-- The class, key and tags that its latest archive was stored with.
ALTER TABLE directories ADD COLUMN storage <bytes>;
-- 1 if its retention counts from each archive's last event.
ALTER TABLE datasets ADD COLUMN retains_by_events <int> NOT NULL DEFAULT 0;
