CREATE TABLE store (format integer NOT NULL, secret bytea NOT NULL);

CREATE TABLE threads (
    id text COLLATE "C" PRIMARY KEY, agent text, run_id text, status text NOT NULL,
    created_at bigint NOT NULL, updated_at bigint NOT NULL,
    status_seq bigint NOT NULL,  -- the end of the commit that set the status
    owner text, tenant text, username text, title text, agents text[] NOT NULL,
    metadata text, entries text[], sharing text, guests text[], is_open_to_tenant boolean
);
CREATE INDEX ON threads (updated_at, id) WHERE status != 'erased';
-- Names and ids from outside are indexed by digest, since an index refuses a long value.
CREATE INDEX ON threads (md5(owner), updated_at, id) WHERE owner IS NOT NULL AND status != 'erased';
CREATE INDEX ON threads (updated_at, id) WHERE sharing IS NOT NULL;
CREATE INDEX ON threads (updated_at, id) WHERE status = 'running';

CREATE TABLE journal (node text, id bigint, lines bytea NOT NULL, PRIMARY KEY (node, id))
    WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE TABLE chunks (
    thread text COLLATE "C", first bigint NOT NULL, last bigint, size bigint NOT NULL, is_packed boolean NOT NULL,
    lines bytea NOT NULL, PRIMARY KEY (thread, last)
);
CREATE INDEX ON chunks (thread) WHERE NOT is_packed;
CREATE TABLE payloads (
    thread text COLLATE "C", hash text, seq bigint NOT NULL, upload bigint, data bytea NOT NULL, PRIMARY KEY (thread, hash)
);
CREATE INDEX ON payloads (upload) WHERE upload IS NOT NULL;
CREATE TABLE pieces (
    upload bigint, place integer, data bytea NOT NULL, made timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (upload, place)
);
CREATE TABLE snapshots (
    thread text COLLATE "C", seq bigint, turns bigint NOT NULL, ids bytea NOT NULL, carried bytea NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE TABLE questions (thread text COLLATE "C" NOT NULL, id text NOT NULL, run_id text, expires_at bigint);
CREATE UNIQUE INDEX ON questions (thread, md5(id));
CREATE INDEX ON questions (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE notices (
    thread text COLLATE "C", run_id text NOT NULL, seq bigint, tries integer NOT NULL, due bigint NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE INDEX ON notices (due);
CREATE TABLE attempts (
    series bigint NOT NULL,  -- a digest of the two names
    agent text NOT NULL, backend text NOT NULL, thread text COLLATE "C", seq bigint, run_id text NOT NULL,
    time bigint NOT NULL, duration bigint, status integer NOT NULL, error text, fell_back integer NOT NULL,
    retries integer NOT NULL, first_token float8, speed float8, input float8, cached float8 NOT NULL, output float8,
    tool_calls integer NOT NULL, tool_successes integer NOT NULL, tool_failures integer NOT NULL,
    has_owner boolean, tenant text,
    late_successes integer NOT NULL DEFAULT 0, late_failures integer NOT NULL DEFAULT 0,
    liked integer NOT NULL DEFAULT 0, disliked integer NOT NULL DEFAULT 0, PRIMARY KEY (thread, seq)
);
CREATE INDEX ON attempts (series);
CREATE VIEW named_attempts AS SELECT
    *, thread AS thread_id, (SELECT owner FROM threads WHERE id = thread) AS owner, NULL::bytea AS secret
FROM attempts;
CREATE TABLE scores (
    thread text COLLATE "C", attempt bigint, is_feedback boolean, id uuid,  -- a digest
    score integer NOT NULL, PRIMARY KEY (thread, attempt, is_feedback, id)
);
CREATE TABLE reads (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, time bigint NOT NULL, operator_tenant text, operator text,
    what text NOT NULL, thread_id text, tenant text, username text
);
CREATE INDEX ON reads (thread_id);

-- Once a node is fenced nothing more is written under its id, and it goes when its journal is drained.
CREATE TABLE nodes (
    id text COLLATE "C" PRIMARY KEY, is_fenced boolean NOT NULL DEFAULT false, writes bigint NOT NULL DEFAULT 0
) WITH (vacuum_truncate = off);
-- A row apart, so that renewing never waits for a commit, nor a commit for that.
CREATE TABLE leases (
    id text COLLATE "C" PRIMARY KEY REFERENCES nodes ON DELETE CASCADE, process text NOT NULL, serves boolean NOT NULL,
    expires_at timestamptz NOT NULL, judges_from timestamptz NOT NULL
) WITH (vacuum_truncate = off);
CREATE TABLE claims (thread text COLLATE "C" PRIMARY KEY, node text COLLATE "C" NOT NULL, meeting bigint NOT NULL)
    WITH (vacuum_truncate = off);

-- A crash empties these, and the nodes make up for it.
CREATE UNLOGGED TABLE watches (
    thread text COLLATE "C", node text COLLATE "C", meeting bigint NOT NULL, PRIMARY KEY (thread, node)
) WITH (vacuum_truncate = off);
CREATE UNLOGGED TABLE mail (node text COLLATE "C" NOT NULL, sender text NOT NULL, number bigint NOT NULL, body bytea NOT NULL)
    WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX ON mail (node);
CREATE UNLOGGED TABLE notes (
    thread text COLLATE "C", key bytea, value bytea NOT NULL, put_at timestamptz NOT NULL, PRIMARY KEY (thread, key)
);
CREATE INDEX ON notes (put_at);

-- ANALYZE would keep samples of these, which an erasure cannot reach.
ALTER TABLE threads ALTER title SET STATISTICS 0, ALTER metadata SET STATISTICS 0, ALTER entries SET STATISTICS 0,
    ALTER sharing SET STATISTICS 0, ALTER guests SET STATISTICS 0, ALTER run_id SET STATISTICS 0;
ALTER TABLE journal ALTER lines SET STATISTICS 0;
ALTER TABLE chunks ALTER lines SET STATISTICS 0;
ALTER TABLE payloads ALTER hash SET STATISTICS 0, ALTER data SET STATISTICS 0;
ALTER TABLE snapshots ALTER ids SET STATISTICS 0, ALTER carried SET STATISTICS 0;
ALTER TABLE questions ALTER id SET STATISTICS 0, ALTER run_id SET STATISTICS 0;
ALTER TABLE notices ALTER run_id SET STATISTICS 0;
ALTER TABLE attempts ALTER run_id SET STATISTICS 0;
ALTER TABLE scores ALTER id SET STATISTICS 0;
ALTER TABLE notes ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0;

-- These are compressed already.
ALTER TABLE journal ALTER lines SET STORAGE EXTERNAL;
ALTER TABLE chunks ALTER lines SET STORAGE EXTERNAL;
ALTER TABLE payloads ALTER data SET STORAGE EXTERNAL;
ALTER TABLE pieces ALTER data SET STORAGE EXTERNAL;
ALTER TABLE mail ALTER body SET STORAGE EXTERNAL;
