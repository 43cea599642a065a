SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA runwire;
CREATE TYPE runwire.attempt AS (
	series bigint,
	agent text,
	backend text,
	thread text,
	seq bigint,
	run_id text,
	"time" bigint,
	duration bigint,
	status integer,
	error text,
	fell_back integer,
	retries integer,
	first_token double precision,
	speed double precision,
	input double precision,
	cached double precision,
	output double precision,
	tool_calls integer,
	tool_successes integer,
	tool_failures integer
);
CREATE TYPE runwire.head AS (
	id text,
	agent text,
	run_id text,
	status text,
	created_at bigint,
	updated_at bigint,
	seq bigint,
	owner text,
	tenant text,
	username text,
	title text,
	agents text[]
);
CREATE TYPE runwire.label AS (
	id text,
	title text,
	metadata text,
	entries text[],
	shares boolean,
	sharing text,
	guests text[],
	to_tenant boolean
);
CREATE TYPE runwire.score AS (
	thread text,
	seq bigint,
	run_id text,
	backend text,
	is_feedback boolean,
	id text,
	score integer
);
CREATE FUNCTION runwire.as_heir(dead text) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM nodes WHERE id = dead AND is_fenced;
    IF FOUND THEN
        DELETE FROM journal WHERE node = dead;
        DELETE FROM claims WHERE node = dead;
        DELETE FROM watches WHERE node = dead;
        RETURN NEXT true;
    END IF;
END $$;
CREATE FUNCTION runwire.as_owner(me text, number bigint, changed text[], row_id bigint, row_lines bytea, drop_before bigint) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE nodes SET writes = number WHERE id = me AND NOT is_fenced AND writes < number;
    IF NOT FOUND THEN
        IF EXISTS (SELECT FROM nodes WHERE id = me AND NOT is_fenced) THEN
            RETURN;
        END IF;
        RAISE 'fenced' USING ERRCODE = 'RW001';
    END IF;
    IF EXISTS (SELECT FROM claims WHERE thread = ANY(changed) AND node != me) THEN
        RAISE 'fenced' USING ERRCODE = 'RW001';
    END IF;
    IF drop_before > 0 THEN
        DELETE FROM journal WHERE node = me AND id < drop_before;
    END IF;
    IF row_id IS NOT NULL THEN
        INSERT INTO journal VALUES (me, row_id, row_lines) ON CONFLICT (node, id) DO UPDATE SET lines = excluded.lines;
    END IF;
    RETURN NEXT true;
END $$;
CREATE FUNCTION runwire.beat(me text, is_serving boolean, lease interval) RETURNS TABLE(node_id text, is_dead boolean, is_server boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    may_judge boolean;
BEGIN
    UPDATE leases SET
        serves = is_serving, expires_at = clock_timestamp() + lease,
        judges_from = CASE WHEN expires_at < clock_timestamp() + lease / 2 THEN clock_timestamp() + lease / 2 ELSE judges_from END
    WHERE id = me RETURNING judges_from <= now() INTO may_judge;
    IF NOT EXISTS (SELECT FROM nodes WHERE id = me AND NOT is_fenced) THEN
        RAISE 'fenced' USING ERRCODE = 'RW001';
    END IF;
    IF may_judge AND EXISTS (SELECT FROM nodes NATURAL JOIN leases WHERE expires_at < now() AND NOT is_fenced) THEN
        -- It may have frozen halfway through sending a statement, or reading its answer.
        PERFORM pg_terminate_backend(pid) FROM nodes NATURAL JOIN leases JOIN pg_stat_activity ON application_name = process
        WHERE expires_at < now() AND NOT is_fenced AND usename = current_user AND pid != pg_backend_pid()
            AND datname = current_database();  -- a restored copy names the nodes of its original
        UPDATE nodes SET is_fenced = true WHERE id IN (
            SELECT id FROM nodes NATURAL JOIN leases WHERE expires_at < now() AND NOT is_fenced FOR UPDATE SKIP LOCKED
        );
    END IF;
    RETURN QUERY SELECT id COLLATE "default", is_fenced, serves FROM nodes NATURAL JOIN leases ORDER BY nodes.id;
END $$;
CREATE FUNCTION runwire.erase(gone text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE threads SET
        status = 'erased', status_seq = 0, agent = NULL, run_id = NULL, title = NULL, agents = '{}', metadata = NULL,
        entries = NULL, sharing = NULL, guests = NULL, is_open_to_tenant = NULL
    WHERE id = ANY(gone);
    DELETE FROM chunks WHERE thread = ANY(gone);
    DELETE FROM pieces WHERE upload IN (SELECT upload FROM payloads WHERE thread = ANY(gone));
    DELETE FROM payloads WHERE thread = ANY(gone);
    DELETE FROM snapshots WHERE thread = ANY(gone);
    DELETE FROM questions WHERE thread = ANY(gone);
    DELETE FROM notices WHERE thread = ANY(gone);
    DELETE FROM notes WHERE thread = ANY(gone);
    DELETE FROM attempts WHERE thread = ANY(gone);
    DELETE FROM scores WHERE thread = ANY(gone);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE runwire.chunks (
    thread text NOT NULL COLLATE pg_catalog."C",
    first bigint NOT NULL,
    last bigint NOT NULL,
    size bigint NOT NULL,
    is_packed boolean NOT NULL,
    lines bytea NOT NULL
);
ALTER TABLE ONLY runwire.chunks ALTER COLUMN lines SET STATISTICS 0;
ALTER TABLE ONLY runwire.chunks ALTER COLUMN lines SET STORAGE EXTERNAL;
CREATE TABLE runwire.questions (
    thread text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL,
    run_id text,
    expires_at bigint
);
ALTER TABLE ONLY runwire.questions ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY runwire.questions ALTER COLUMN run_id SET STATISTICS 0;
CREATE TABLE runwire.threads (
    id text NOT NULL COLLATE pg_catalog."C",
    agent text,
    run_id text,
    status text NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    status_seq bigint NOT NULL,
    owner text,
    tenant text,
    username text,
    title text,
    agents text[] NOT NULL,
    metadata text,
    entries text[],
    sharing text,
    guests text[],
    is_open_to_tenant boolean
);
ALTER TABLE ONLY runwire.threads ALTER COLUMN run_id SET STATISTICS 0;
ALTER TABLE ONLY runwire.threads ALTER COLUMN title SET STATISTICS 0;
ALTER TABLE ONLY runwire.threads ALTER COLUMN metadata SET STATISTICS 0;
ALTER TABLE ONLY runwire.threads ALTER COLUMN entries SET STATISTICS 0;
ALTER TABLE ONLY runwire.threads ALTER COLUMN sharing SET STATISTICS 0;
ALTER TABLE ONLY runwire.threads ALTER COLUMN guests SET STATISTICS 0;
CREATE VIEW runwire.heads AS
 SELECT t.id,
    t.agent,
    t.run_id,
    t.status,
    t.created_at,
    t.updated_at,
    COALESCE(( SELECT max(chunks.last) AS max
           FROM runwire.chunks
          WHERE (chunks.thread = t.id)), (0)::bigint) AS seq,
    t.owner,
    t.title,
    t.metadata,
    ( SELECT count(*) AS count
           FROM runwire.questions
          WHERE ((questions.thread = t.id) AND (questions.run_id = t.run_id))) AS open_questions,
    t.sharing,
    t.agents,
    t.status_seq,
    t.tenant,
    t.username,
    t.entries,
    t.guests,
    t.is_open_to_tenant
   FROM runwire.threads t;
CREATE FUNCTION runwire.meet(me text, number bigint, watched text[], unwatched text[], claimed text[], released text[]) RETURNS TABLE(thread_id text, holder text, watchers text[], head runwire.heads)
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(claimed) + cardinality(released) > 0 THEN
        PERFORM FROM nodes WHERE id = me AND NOT is_fenced FOR KEY SHARE;
        IF NOT FOUND THEN
            RAISE 'fenced' USING ERRCODE = 'RW001';
        END IF;
    END IF;
    PERFORM pg_advisory_xact_lock(1920428402, key)
    FROM (SELECT DISTINCT hashtext(id) AS key FROM unnest(watched || released) AS id ORDER BY key) AS keys;
    DELETE FROM watches WHERE thread = ANY(unwatched) AND node = me AND meeting < number;
    INSERT INTO watches AS w SELECT id, me, number FROM unnest(watched) AS id
        ON CONFLICT (thread, node) DO UPDATE SET meeting = greatest(w.meeting, number);
    DELETE FROM claims WHERE thread = ANY(released) AND node = me AND meeting < number;
    UPDATE claims SET meeting = number WHERE thread = ANY(claimed) AND node = me AND meeting < number;
    INSERT INTO claims SELECT id, me, number FROM unnest(claimed) AS id ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT
        wanted, (SELECT node FROM claims WHERE thread = wanted) COLLATE "default",
        ARRAY(SELECT node FROM watches WHERE thread = wanted AND node != me) COLLATE "default",
        (SELECT h FROM heads AS h WHERE h.id = wanted)
    FROM unnest(watched) AS wanted;
END $$;
CREATE TABLE runwire.notices (
    thread text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL,
    seq bigint NOT NULL,
    tries integer NOT NULL,
    due bigint NOT NULL
);
ALTER TABLE ONLY runwire.notices ALTER COLUMN run_id SET STATISTICS 0;
CREATE TABLE runwire.payloads (
    thread text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL,
    seq bigint NOT NULL,
    upload bigint,
    data bytea NOT NULL
);
ALTER TABLE ONLY runwire.payloads ALTER COLUMN hash SET STATISTICS 0;
ALTER TABLE ONLY runwire.payloads ALTER COLUMN data SET STATISTICS 0;
ALTER TABLE ONLY runwire.payloads ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE runwire.snapshots (
    thread text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    turns bigint NOT NULL,
    ids bytea NOT NULL,
    carried bytea NOT NULL
);
ALTER TABLE ONLY runwire.snapshots ALTER COLUMN ids SET STATISTICS 0;
ALTER TABLE ONLY runwire.snapshots ALTER COLUMN carried SET STATISTICS 0;
CREATE FUNCTION runwire.put(heads runwire.head[], labels runwire.label[], new_chunks runwire.chunks[], new_payloads runwire.payloads[], new_snapshots runwire.snapshots[], asked runwire.questions[], settled runwire.questions[], due_notices runwire.notices[], delivered runwire.notices[], new_attempts runwire.attempt[], new_scores runwire.score[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    l label;
    given score;
BEGIN
    IF cardinality(heads) > 0 THEN
        INSERT INTO threads AS t SELECT * FROM unnest(heads) ON CONFLICT (id) DO UPDATE SET
            agent = coalesce(excluded.agent, t.agent), run_id = excluded.run_id, status = excluded.status,
            updated_at = excluded.updated_at, status_seq = excluded.status_seq,
            agents = t.agents || ARRAY(SELECT name FROM unnest(excluded.agents) AS name WHERE name != ALL(t.agents));
    END IF;
    FOREACH l IN ARRAY labels LOOP
        UPDATE threads SET
            title = coalesce(l.title, title), metadata = coalesce(l.metadata, metadata),
            entries = coalesce(l.entries, entries), sharing = CASE WHEN l.shares THEN l.sharing ELSE sharing END,
            guests = coalesce(l.guests, guests), is_open_to_tenant = coalesce(l.to_tenant, is_open_to_tenant)
        WHERE id = l.id;
    END LOOP;
    IF cardinality(new_chunks) > 0 THEN
        INSERT INTO chunks SELECT * FROM unnest(new_chunks) ON CONFLICT DO NOTHING;
    END IF;
    IF cardinality(new_payloads) + cardinality(new_snapshots) > 0 THEN
        INSERT INTO payloads SELECT * FROM unnest(new_payloads) ON CONFLICT DO NOTHING;
        UPDATE payloads AS p SET seq = n.seq FROM unnest(new_payloads) AS n
        WHERE p.thread = n.thread AND p.hash = n.hash AND p.seq < n.seq;
        INSERT INTO snapshots SELECT * FROM unnest(new_snapshots) ON CONFLICT DO NOTHING;
    END IF;
    IF cardinality(asked) + cardinality(settled) > 0 THEN
        INSERT INTO questions SELECT * FROM unnest(asked) ON CONFLICT DO NOTHING;
        DELETE FROM questions AS q USING unnest(settled) AS s WHERE q.thread = s.thread AND md5(q.id) = md5(s.id);
    END IF;
    IF cardinality(due_notices) + cardinality(delivered) > 0 THEN
        INSERT INTO notices SELECT n.* FROM unnest(due_notices) AS n JOIN threads ON id = n.thread AND status != 'erased'
            ON CONFLICT (thread, seq) DO UPDATE SET tries = excluded.tries, due = excluded.due;
        DELETE FROM notices AS n USING unnest(delivered) AS d WHERE n.thread = d.thread AND n.seq = d.seq;
    END IF;
    IF cardinality(new_attempts) > 0 THEN
        INSERT INTO attempts SELECT a.*, t.owner IS NOT NULL, t.tenant
        FROM unnest(new_attempts) AS a JOIN threads AS t ON t.id = a.thread AND t.status != 'erased'
        ON CONFLICT (thread, seq) DO UPDATE SET
            duration = excluded.duration, status = excluded.status, error = excluded.error,
            fell_back = excluded.fell_back, retries = excluded.retries, first_token = excluded.first_token,
            speed = excluded.speed, input = excluded.input, cached = excluded.cached, output = excluded.output,
            tool_calls = excluded.tool_calls, tool_successes = excluded.tool_successes,
            tool_failures = excluded.tool_failures;
    END IF;
    FOREACH given IN ARRAY new_scores LOOP
        PERFORM put_score(given);
    END LOOP;
END $$;
CREATE FUNCTION runwire.put_score(s runwire.score) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    scored bigint;
BEGIN
    SELECT seq INTO scored FROM attempts
    WHERE thread = s.thread AND seq < s.seq AND run_id = s.run_id AND backend = coalesce(s.backend, backend)
    ORDER BY seq DESC LIMIT 1;
    IF FOUND THEN
        INSERT INTO scores VALUES (s.thread, scored, s.is_feedback, md5(s.id)::uuid, s.score)
            ON CONFLICT (thread, attempt, is_feedback, id) DO UPDATE SET score = excluded.score;
        UPDATE attempts SET (liked, disliked, late_successes, late_failures) = (
            SELECT count(*) FILTER (WHERE is_feedback AND score > 0), count(*) FILTER (WHERE is_feedback AND score < 0),
                count(*) FILTER (WHERE NOT is_feedback AND score > 0), count(*) FILTER (WHERE NOT is_feedback AND score < 0)
            FROM scores WHERE thread = s.thread AND attempt = scored
        ) WHERE thread = s.thread AND seq = scored;
    END IF;
END $$;
CREATE FUNCTION runwire.put_segment(s runwire.chunks) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM threads WHERE id = s.thread FOR NO KEY UPDATE;
    IF EXISTS (SELECT FROM chunks WHERE thread = s.thread AND last = s.last)
        AND s.first = (SELECT first FROM chunks WHERE thread = s.thread AND last >= s.first ORDER BY last LIMIT 1)
    THEN
        DELETE FROM chunks WHERE thread = s.thread AND last BETWEEN s.first AND s.last;
        INSERT INTO chunks SELECT s.*;
    END IF;
END $$;
CREATE TABLE runwire.attempts (
    series bigint NOT NULL,
    agent text NOT NULL,
    backend text NOT NULL,
    thread text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    run_id text NOT NULL,
    "time" bigint NOT NULL,
    duration bigint,
    status integer NOT NULL,
    error text,
    fell_back integer NOT NULL,
    retries integer NOT NULL,
    first_token double precision,
    speed double precision,
    input double precision,
    cached double precision NOT NULL,
    output double precision,
    tool_calls integer NOT NULL,
    tool_successes integer NOT NULL,
    tool_failures integer NOT NULL,
    has_owner boolean,
    tenant text,
    late_successes integer DEFAULT 0 NOT NULL,
    late_failures integer DEFAULT 0 NOT NULL,
    liked integer DEFAULT 0 NOT NULL,
    disliked integer DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY runwire.attempts ALTER COLUMN run_id SET STATISTICS 0;
CREATE TABLE runwire.claims (
    thread text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL COLLATE pg_catalog."C",
    meeting bigint NOT NULL
)
WITH (vacuum_truncate=off);
CREATE TABLE runwire.journal (
    node text NOT NULL,
    id bigint NOT NULL,
    lines bytea NOT NULL
)
WITH (vacuum_truncate=off, toast.vacuum_truncate=off);
ALTER TABLE ONLY runwire.journal ALTER COLUMN lines SET STATISTICS 0;
ALTER TABLE ONLY runwire.journal ALTER COLUMN lines SET STORAGE EXTERNAL;
CREATE TABLE runwire.leases (
    id text NOT NULL COLLATE pg_catalog."C",
    process text NOT NULL,
    serves boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    judges_from timestamp with time zone NOT NULL
)
WITH (vacuum_truncate=off);
CREATE UNLOGGED TABLE runwire.mail (
    node text NOT NULL COLLATE pg_catalog."C",
    sender text NOT NULL,
    number bigint NOT NULL,
    body bytea NOT NULL
)
WITH (vacuum_truncate=off, toast.vacuum_truncate=off);
ALTER TABLE ONLY runwire.mail ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE VIEW runwire.named_attempts AS
 SELECT attempts.series,
    attempts.agent,
    attempts.backend,
    attempts.thread,
    attempts.seq,
    attempts.run_id,
    attempts."time",
    attempts.duration,
    attempts.status,
    attempts.error,
    attempts.fell_back,
    attempts.retries,
    attempts.first_token,
    attempts.speed,
    attempts.input,
    attempts.cached,
    attempts.output,
    attempts.tool_calls,
    attempts.tool_successes,
    attempts.tool_failures,
    attempts.has_owner,
    attempts.tenant,
    attempts.late_successes,
    attempts.late_failures,
    attempts.liked,
    attempts.disliked,
    attempts.thread AS thread_id,
    ( SELECT threads.owner
           FROM runwire.threads
          WHERE (threads.id = attempts.thread)) AS owner,
    NULL::bytea AS secret
   FROM runwire.attempts;
CREATE TABLE runwire.nodes (
    id text NOT NULL COLLATE pg_catalog."C",
    is_fenced boolean DEFAULT false NOT NULL,
    writes bigint DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate=off);
CREATE UNLOGGED TABLE runwire.notes (
    thread text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL,
    value bytea NOT NULL,
    put_at timestamp with time zone NOT NULL
);
ALTER TABLE ONLY runwire.notes ALTER COLUMN key SET STATISTICS 0;
ALTER TABLE ONLY runwire.notes ALTER COLUMN value SET STATISTICS 0;
CREATE TABLE runwire.pieces (
    upload bigint NOT NULL,
    place integer NOT NULL,
    data bytea NOT NULL,
    made timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY runwire.pieces ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE runwire.reads (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    operator_tenant text,
    operator text,
    what text NOT NULL,
    thread_id text,
    tenant text,
    username text
);
ALTER TABLE runwire.reads ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runwire.reads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE runwire.scores (
    thread text NOT NULL COLLATE pg_catalog."C",
    attempt bigint NOT NULL,
    is_feedback boolean NOT NULL,
    id uuid NOT NULL,
    score integer NOT NULL
);
ALTER TABLE ONLY runwire.scores ALTER COLUMN id SET STATISTICS 0;
CREATE TABLE runwire.store (
    format integer NOT NULL,
    secret bytea NOT NULL
);
CREATE UNLOGGED TABLE runwire.watches (
    thread text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL COLLATE pg_catalog."C",
    meeting bigint NOT NULL
)
WITH (vacuum_truncate=off);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 613, 'r51', 1612, 14, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 601, 'r50', 1600, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 589, 'r49', 1588, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 577, 'r48', 1576, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 565, 'r47', 1564, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 553, 'r46', 1552, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 541, 'r45', 1540, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 529, 'r44', 1528, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 517, 'r43', 1516, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 505, 'r42', 1504, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 493, 'r41', 1492, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 481, 'r40', 1480, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 469, 'r39', 1468, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 457, 'r38', 1456, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 445, 'r37', 1444, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 433, 'r36', 1432, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 421, 'r35', 1420, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 409, 'r34', 1408, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 397, 'r33', 1396, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 385, 'r32', 1384, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 373, 'r31', 1372, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 361, 'r30', 1360, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 349, 'r29', 1348, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 337, 'r28', 1336, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 325, 'r27', 1324, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 313, 'r26', 1312, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 301, 'r25', 1300, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 289, 'r24', 1288, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 277, 'r23', 1276, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 265, 'r22', 1264, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 253, 'r21', 1252, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 241, 'r20', 1240, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 229, 'r19', 1228, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 217, 'r18', 1216, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 205, 'r17', 1204, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 193, 'r16', 1192, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 181, 'r15', 1180, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 169, 'r14', 1168, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 157, 'r13', 1156, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 145, 'r12', 1144, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 133, 'r11', 1132, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 121, 'r10', 1120, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 109, 'r9', 1108, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 97, 'r8', 1096, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 85, 'r7', 1084, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 73, 'r6', 1072, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 61, 'r5', 1060, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 49, 'r4', 1048, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 37, 'r3', 1036, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 25, 'r2', 1024, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 13, 'r1', 1012, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'long', 1, 'r0', 1000, 11, 0, NULL, 0, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'growing', 1, 'e4ac4bd2b581cd2f', 1798900000040, 78, 0, NULL, 0, 0, NULL, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'growing', 5, '86e995770ab9140a', 1798900000151, 46, 0, NULL, 0, 0, NULL, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'growing', 9, '5cda203037906e8c', 1798900000237, 74, 0, NULL, 0, 0, NULL, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (7780286137443128644, 'default', 'main', 'tree', 1, 'r1', 1000, 11, 1, 'upstream_truncated', 1, 0, 8, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'asking', 1, 'r', 1000, 10, 3, NULL, 0, 0, 6, NULL, NULL, 0, NULL, 1, 1, 0, true, 'north', 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (1785370978882260311, 'default', '', 'active', 1, 'r1', 1000, NULL, 4, NULL, 0, 0, NULL, NULL, NULL, 0, NULL, 0, 0, 0, false, NULL, 0, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (-8751050791452514130, 'default', 'spare', 'tree', 12, 'r1', 1011, 34, 3, NULL, 0, 0, 7, NULL, NULL, 0, NULL, 1, 0, 0, false, NULL, 1, 0, 0, 0);
INSERT INTO runwire.attempts VALUES (7780286137443128644, 'default', 'main', 'tree', 48, 'r2', 1047, 10, 0, NULL, 0, 0, 7, NULL, 5, 0, 7, 0, 0, 0, false, NULL, 0, 0, 1, 0);
INSERT INTO runwire.chunks VALUES ('long', 1, 627, 10071, true, '\x94c47a28b52ffd64420065030022061318c06b0cc3e1bfdd0ac8671bc4fec795db484a691d817b8404c0b30c4785d1b66ddb92244992dbb66d5b821c46b9552c478a9ff8887ff8865f9ffefce5177e01aa1226622840054be33012142ca841e4613deb67e09903e1ebfffff751a92da7a55b750d5d69b55101532d3f1f9193c504d128b52ffda4750601005c100006553d1d506d75330326bc9eb4d86721ff5c6daba23a6c77c956877316334b346334003600340086785ef699dc5879e5ec2c9185138df37887a5dcc5726510cf8da6afbc9d6813cc3cbe252bf6ca196e687b0a64043d9e9f485f12cd9cbbdcec3c0dc7f2f819f5f6fc17b3914d42e31f3caffcf1db0e338c6c180de116301687839810cfc87140573e881ecf10e60393436badb5d65a6bada594524a29a594522aa594524a29a59492aaaaaaaaaaaa0e18828c0a2d19da07f0387a3e5e46d0eeeeb6dc9e01aaaaaadfdd555555550821841042082184efbdf7de7befbdf79c73ce39e79c73ceb5d65a6badb5d65a638c31c618638c31b60280b0a861d4419214140acbbe0160a34449d63218041086216010824f7024c108c1cf1020040cc20b7fecd22b1e48b491444afa19d103b3ea064904593c645275c8c41c325b1b32e71a322b43a6008664927cabb24b84936b552b1fe3c92f141b404a5a28b7f9324a76496dd5a4a44da1c9670b326bca761127df956d78ec22bb546c0051baa0d8cb6f1499ab529713a52b8a26bd2692ad15f54996bcae36e33197dc42b90124c945519b5f53322dd556269adc14b47c272b68874fd42679b6f455935d5ca81887136893b7bb621faf010e88f77a81f3da715c55ad0ef8656a4fde7f0e6de73417e1bf7ff50db22c11f295d39e7f054d8433635634c854c4b62aae2b6afaa6cdaff9e645042120079c97e68b553c0800c20b150ab0b90164db4a9649400effffffffff7ffbffff3f4992244972efbdf7de7befbd77555555555555111111111111d1cccccccccccc88888888888844444444444404000000000000b46ddbb66cffffff2749920c80b1a820fa01e0d9da0c12f8df814408fe1f61663fe57ce1aaacb26bafc04139f3e25654320bf34c190cbe29cbacde4a0a5be90b1e96cd974e8a2abe7815d88590675f251dac436e926dd5f4b3e73752ceac5e4a0ab6e80b1e96cdae4e8a2abef016b828e7972e8b0a7bf5013c58ce17ae8bc71101f09a4a564e0027e5ccca574961163ec1c365f9ea6441c517ef8013e5fcc5b3a864ef965d7a901ce041597ce15aa6f2756fc04139bbe856542a55032c0500120b0704e00f1119ffffffffffffffffffffffffff7f00000000000000000280b15c0100a5ca2c9ec0f372be702dab7ced0d1c94b38b5b5161164fe079395fb89655bef6060ecad9c5ada8308b27f0bc9c2f5ccb2a5f7b0307e5ece2565498c513785ece17ae6595afbd81837276712b2acce2093c2fe70bd7b2cad7dec04139bbb8151566f1049e97f3856b59e56b6fe0a09c5ddc8a0ab37802cfcbf9c2b5acf2b53770e00d0800b20b1609b0eb2421322a25c9698d2f22222222020a8542a15028140a8542a166666666666656555555555555444444444444333333333333d3b66ddbb6fdffff27499224498a88888888884844fcffffffffff244992244992240380b1ac20fa01d0d5da1803ac4c79b780f75050388b1b209d846c7794b7bd5832a95da2da1662bf9132dee2a0a8641697c0e7e5ecc27559c9d7bd0107e5d9c559f19fa502af53c9e204e0a49c59b92a29cc822f78b84cbe3a5950f1c55bc045397fe15954b27621d143280778a01c5fb82e53f9da35e0a09cb9742b2a988b27e0f9728e0c742e28988527e04039bb705354988b4be0f97276e1baace46bef808372f6e2ec132e356565f3c4b828b52ffd64700355050072891b1ac0eb54ffdbfbf9fc7bb2bb5cb02be09d94524a29a520a3d2d9018df348ab022a285a4175b7b6b6ffeeddccbbaa99887aa7a6a6ffeeddccbbaa99998879979696ffeeddccbbaa9988776868f8efdecdbcab9a897877f7efdecdbcab9a897837d94206262904ca5661104a322c4766a811707bff0ef0a53510ae347ce923ba3cb68cba5b67c32fac148ed53916bc3ef214665cf0fa48487967da4c3305ebb696b52d2be0aecb2a4f73aa6fc47828b52ffd647601550300b286080be0190e007d14001ca825ed65dbb66ddbb66ddbb66ddbb66ddbb66ddbb66d5bc004341000076fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1c61b6fbcf1a60581546158c400c400');
INSERT INTO runwire.chunks VALUES ('growing', 1, 12, 1447, true, '\x94c45d28b52ffd245081020096a767726f77696e67019304040493cf000001a2d6cba5286f5693b065346163346264326235383163643266b038366539393537373061623931343061b0356364613230333033373930366538639100b9cb9d989193c5015828b52ffd64f204550a0006584321b0a70d0cc30a494666a9c56e9693249d91b59be56c0ac63cbc6e42c93c527568013a00390038006f9cb06ffe0d1c8a84a27b8cbf65a635d1e5b39c4d8b5551de6ea38e26064597add7449fa1498b54d1ef5d184d14ed3bf38fd0d0a9a2ebcb6b232e21b7ab7263ba64311fc3b50e7ea27df6f4d244a53c4f2296a6354fcc4ba7c854d1856c189ae869a8a08a905145bd694393b76f9043b4ea04feaee55b10394bf7debcd13718fbade74b03596ba86527f5d9198de39350a5726c9ffd973cca99f5528a25942ba68c2b5bece4b7e24b300382802a8a0e0d11dfeb8c03bc69a2fbcbceda51451f7cab57123814f28844f776365f6e3bc6eb3b4f77b2a37d9f693ff7f379b9f320b385a5070313009b7e5725742009aaf22320a109091c991608c53558037610748270dcd15ef990567a74a6807821e0bcdc0542d60b2381184aa8bfb4229c015f6aa363c40f28b52ffd2402110000fdfd17e2bc26c41a28b52ffd240d69000093931e0c24930e0a16931f171421a96cdec45428b52ffd24613d020034039594cefa12c2300090cd01a001990000716703d1ff796903ffccd03f5f3e5ebdcd01696003ccaabe345b03d1ff235c03ffccb7072020237b56246bb71bc0030cd9d583a7036cf51f52c502b528b52ffd64a2033d1500ba48400a1db0a5900e0cc30a870547968548e9e596fd2887dcf71a490a0456c622029c009d00990076a5ca68bc309dcb0fdf8d16560a9e3492901b3825ec18e667f4d25794efa0d04bd90c6eaed284e151d077cb0f7102b7008907b224dc03bdb49f229d8993aea3ebf61dbeb7f3a525348c3e4b09860d43c2056698852f0ace146f4345417c2c3e183d9aeb94a14509a75ee3fd702d2b4ef020f8cef1b3148f2f86b5bd9d46927da2c1cf1b5f4d504806fb41d620e90357e1c5873d9c83644c1fb101080f4d82215724bf7c6fd3930be5fa5892c44911c302cb1fb5bb68f17eb08081c5a9bd599d9e147d6eba4a1912e864c0f732823d9f60fcfcf29c05178a41b0737fc217f5bd8db41fbf62ea56256344cdc9e67a3979c6db730110106000231e41ae279766cadec5dd0d0ea27b227bb25f53526860ac8d34c0cd732dc1407b2e1ebcb127e05382d787c0ce19e747b5bff3e10b69c4837aa59135b87d5168022fa21bea3935bae80bf6f948069d6e1137739eef373fdc8e3fa45aa7206ce9141a5c7920b547ed670241a4393af952896b3e308446c5019313c4172581a8f97e0b39663989df8b0dd127bd8d12375898d5ec293027581a59fdc09f33929f33fc20cd6e21429cc91e9cb34a5b1bb938aea12d9bc6214e094745ef0cba84d6f34084e633084e97375b97930ccfdb716fb5e7dd6db42833b7350b37708ea007fd0e7a4cd35466ebdd44f375615ee1b698686f427e1e081fc9b52908b46409f9724410cc037db8af30262a780b901f5f8a50a28af9dd8ebee877d39cdd7576ca9c2fe7ee7aea1e70842c34bd194f3a46bb1191018fa2bd973e72a11308f8387e5e2d06e531e266e35c41e5ab04f155397961b23da686ce60e50b46488e87579717e60bd3831a3b63e310ddaae16e008d041dc2d8620500baae22e3769142353062d55e744bd2ae29404d5746');
INSERT INTO runwire.chunks VALUES ('tree', 1, 20, 3098, false, '\x28b52ffd641a0b851400365e532230a9b60dc3b1bc5796dbe8f46bf8d226647ca8e2a0d5a20c026b718742e0a093050645004b0049004aa27461cdf18db6968c3a7adaf6f6e8aadbc72f8295ba4c1f298a92f0eab03e4af803e5a33796cef1ab6944e5e3e8ddbc5c741ddf4d2179f4a5bdd97c686f8f5727e94f020cb3c69684c2b16d431a5a36ee98dde8422458a415b40f11f5340f4e88557ec76bf3ecd19f4292591d808585375d8b31c7737b58abb7cd8d7d82d74e04b6eea8c08157958ed5c976746d024eea36bb777c7b3875d3713b47bbf3e890c624dbba87f6564949df367ee9da54ccd6d197362c978692188d342c4d32030c81816ed9cc9873a5ae8580b636ce79d4f1fc3a9b8fae58040d05c16818567bcf724c29a54d604a6c139e50b160d4a6b2eee32d149c1bcbed3bf0fa9a4438fab39e0e389ef95a79bc7b3e71e08f3a977b0985ea7407ed4c499d6c4e9b1322557bdb0601808ea8d145921991142525497370422282551e1268a2388a61686384486018214640249068420926bac81b8e6a5078abeaca0ca14214bd11584e3c6548b56e3df0ac5fa7f8b68949836340c602eeb4b9c092841a27143e773153a632c0fcb9cd7e75b5682550845e74bd4372293a19be949f3e2233dfd0b245a8a529ac30ee99bd5e46c98690ba2b948ab8436aea2b1752bee8a9f6295d05e9d598b7f0e56c55e9bba33c410df5da0673f55a59bfc514cf319d0a98e70a5a52134e6bf17c71da66ed499a7cdedcc5ae5e2640e56ca411ed96f9e9714f50948f864d83deeba5ff789817b8a999a3d28d7509cc46aaa7c367002a898539605edcc7f0a026a66130247441b3eb133c3c75f48d100af1c3e23b3bee0645fc90f2f5b459a4dd0e8fb2c884447b344eccc831597f83ce53c6106570a7e2fed2a2073c9d5cba1a0513aaa667eb61');
INSERT INTO runwire.chunks VALUES ('asking', 1, 12, 2302, false, '\x28b52ffd64fe07c5130076e36323306bab0388691ed3ccdf69cdbebed67627241de909ca2ab5158fb5f4b3903050485101540058005e009321dc76083bf732bcf91c2920b073db87b263e3d119b647e3e6c1b3438e719d76f419eb3c3a23be06ddb33b03b73c9d3e4a29297676bc3e52ec0b4c8fdeb06ec3eeec1d99b14777dc739b22629d67e7e7d187040aa7cd657af606e11640291b4ad989c5cdf071c876765a7b9b1e7d4938f4c5d728cb5303fa0534a48467db905da29cddc5d768076e44a349c85095b03394f3e895194b293b002291c89d9e326ee43efaba3dfb645a0f610fb1cae6ec0dfc18783e6bb1f3c3a3475f9245c12a61652dd662318a422d7609d3248d61d66a58d1241846a944b112cbc9c0c269ad75296d4259160b4eceeed0750e61772be1639fa353caad55aa188840d869477654c6dc875b9e50ca5e014a3185db285c324760a7731d7a1451ecf110f6ed75dbec4829a59a40d0afd73d15a154ac7391544acba292242d4a22616f02caf33d0e7cf4ae4f7c0be88ee9db89e8a7cec91ddfc082119f932df2d1e35bf808b403f7c13e17e0025da8a1459129199182942429cc0180221991247a1208d3340a527c25140948028924108993188c6d0c6a1fe670df2c06f0677eecf81720003c9d0446716ffb0e1224400c0d8ec176d80316521c45905ced1ea2e560901452e28ff1c89896e9de62f2ea8b2333e01447c11ef338180642fc8749b28de491cfc23d354f8e4c965d73448ea5f7732c8ed4f8c8450a035c572aa590328f25444cc6b120b13f6303d933e66b970aec8a8319c00f3a1dd83a04df3c767bd8c81238209ce3b651620b92a8eb6016a5077232f31288c28364fdaf9fe04e7934ae02c27ff1f305a6aecb2792578a60b80ada39b4d3');
INSERT INTO runwire.journal VALUES ('uPuEbk1xZGMASdJ37ExCZ8fO039VAGiKB41wxvZYmUY=.1', 3, '\x28b52ffd64e01c152a0056708523308b5607009d6885342bb5e02a42b1cf487a18f49130e9edc16db2f5934ab888a0aae476007d007d00719b3e4af7ee0ce57c3aa45c62f8383cbc787051113374777e6cecb94d938ecc5845a5000f095f5ce399cb94e70fdcf9d988f263e3d329e418b7f13c7d99b1cea733cf869667a39f14a52ceefc78fdb428f705a64fe766183de473775a7b9b3e7dde1d2a4887b8415f7c8b84194b293feece91433f120b2e44ce28da47dfcea4a33a27777c8b7a58dc23eeb4233f2a63ae03b43c95b53c2cee08bd4c8f10b98352b6a32c87948abb3f102e0194b2a194fdb0dcb9c2854402776f1c82f6ee917ce4c0fd29a1178a6ae33cbd51c2bd4d9926c1402dc19a948da0f1ed6c4437182fde6d4386168bcff174a81bb813c723a142ad0e8da398c6a023cff8f6c18e67154f6f587711eb4c3086719ded0e71c47d32038dfbf4078192f24c5a22d6c9586371611471d3c518536cb153c82d1b0f109090ec852926a353d8c220e4c61d8539942743cec835ce2aee0ebd276571df5ee8e90fd9b43ecc6a164382692bb1163b21c4deb1d516c372dc6f32acc516830a8db34cb3ca2aac2db620a27c4db92edc294b5598d6a5425e3fab384ae29021db0f2bc8193db21dbdd988817ec9e2ce533eaa694e63c863248e671510f34231ad694c57f9d4dcbb46f13de2ce8ca5f5e9916c7a7795684c6b09d61010ee9d5a8db555aaadb66a69aa296d695829cfe7a9d4515a4b14c7882fc63a558178a8b1352432222292a424853406518544116319440f1288c22445a240470c318418650831848c5424818c4426a90ee48df0e502d582125bea959d491f888bc6fc1743ac8687cd0730f990666a55b9ea415dd0648874b8402ff462f2a1061588dcb6a89569cce8200b27c9e3b2cf27518ead07891cea9a25a8b13fd854b0536a4309f7b1af1f964f03f51baa70326850b24f03ae43b35c5e7ed1d737ac36f4abfa02be5637618437d5d8a2b21e920108d1120ff9f400fbb93e5796a5dc66c6a0eb53b323691b07ab5c55abdb75569e2854f5b4e1f1a1d2221b218f64e9f03b6df81edcdcf2c330a3378e3dc1c01c6d13c05c51cde9d66875e1321b3a1b6228b1bba2d6cd741040a179dbdb6d8f989ae508cef801c70cea3c05f6a1254ee5ded468cd65df2c552f2842a210406afe4a9429cf4ec84fcec2fdad8b6b6d6c8dd257b2fad0c9da1c29256eee46bd66578e38937533f82dd144473bfb9827d75be6f7623ba4792206be00ba0f48944d2005cd2b1234734421d120d05b1f854619b6db04efd25e9167eeba94f0c09ee834346c2bee73174109958cd6773d8d0254c880c610fd683a80ce3563a5cc7b4d3d6623274cf47b08bb6123a7d8389ed740af5084cad45565248b6415a8bf120511217c571f5309fff58215552606a4f865c87c3822683cebb4b1a85dc03041c1bb4542c26afd217a9eab3bdf95b61e4a7b6c15b8e1f1730433f03b89c62d2c1dc60d9b65891334b639033c09cce0ff7c53de67f131077780542838e1c2b87ecffcd68820f00d163a02293de653d188e0374f827c03f6573cfea237c89a9692c12edf80fd5e0155d67bb4cfe92500b6df2c4b42438172b2596d53a73e240145e4cb23ed5e3484e4ef9a7b605a3a2e88775f7b8f446026e2cc221a3ac9d9713529668ce83b43c91824fe73736e3059e12415756e34ee27016091fffdba2a69fe826bc7be094e79d78990e4ac76613639d8fd45a32cac45746202f689c84fbba5b7e3690fc3473ac1caf29354dc61d4134dedc982ad5b9f527005e990af9b99de7961c6360bc0e89b551747122c4c5c6ceec118e98c74717bdddd17d4a629c622c3360c716318898510c430c224f8f469f58f277a393c710fa936bc4c058a42b02d');
INSERT INTO runwire.leases VALUES ('uPuEbk1xZGMASdJ37ExCZ8fO039VAGiKB41wxvZYmUY=.1', 'runwire uPuEbk1xZGMASdJ37ExCZ8fO039VAGiKB41wxvZYmUY=', false, '2027-01-04 17:57:39.022848+00', '2027-01-04 17:57:34.013446+00');
INSERT INTO runwire.nodes VALUES ('uPuEbk1xZGMASdJ37ExCZ8fO039VAGiKB41wxvZYmUY=.1', true, 7);
INSERT INTO runwire.notices VALUES ('asking', 'r', 11, 0, 0);
INSERT INTO runwire.notices VALUES ('tree', 'r1', 46, 0, 0);
INSERT INTO runwire.notices VALUES ('tree', 'r2', 58, 0, 0);
INSERT INTO runwire.payloads VALUES ('asking', '2e99435a00da660e482ea567211bb5f7ef66bbc2fb2de6173b696963e21e7424', 9, NULL, '\x28b52ffda4d001010075000030666f756e64200100c701c94b1100499c76');
INSERT INTO runwire.questions VALUES ('asking', 'q', 'r', 253402214400000);
INSERT INTO runwire.reads OVERRIDING SYSTEM VALUE VALUES (1, 1, 'north', 'op', 'view', 'asking', 'north', 'ada');
INSERT INTO runwire.scores VALUES ('tree', 12, false, '4a8a08f0-9d37-b737-9564-9038408b5f33', 1);
INSERT INTO runwire.scores VALUES ('tree', 48, true, '0cc175b9-c0f1-b6a8-31c3-99e269772661', 1);
INSERT INTO runwire.snapshots VALUES ('long', 96, 8, '\x204c000be507cce45d0443c7505aac3b64c59c68f300f6ebb5fa07d5f121bf4314132a3dce551068828263bcd55ff5273fc4b0194770b964e16f6ff03a90878ff3fc7cba0a47fc5a339e227c71821c4c7a0a9159f7e8cfd333c7740f06819950884355604a8543c37611f30f491628ddd90af55de627201bf7a1736d1d7a75e04955046039bb6c858eb71f1de6cc39860b86109a9fac1ef3b9ee13847ed743e987a478481c41520fa1bbcb10b2dd039a9018596794795a80c54e10a15d4c6c0c319f4852a922cb5b6a1a430c4010c2a168ecac8c3ae5a93fca15864b9b3dd0cd33bba704809de47e1089cebdf06582a5', '\x28b52ffd241ff900007b2272756e5f6964223a227237222c226d656d6f73223a7b22223a7b7d7d7d88ce5f61');
INSERT INTO runwire.snapshots VALUES ('long', 192, 16, '\x1c977a677aa13c56c865c4535cb4f5f96d247019eeb8573980b0a97b8600925e30a8ee0ba259b070571d920d6f35896dff552ad137702a7e8f4afa70447ad7b46dfd5fd773abef9b44105b7ecb99057c4b668274963f03e5f70d18b9a94084805500dd2698faa6491cdeaa5746dff920c5f47ea36b1fbdd32bcb82254acc8c6de8399e09928d4f0c7c7c8d5d276a24fbe380459662de65926c3fe110933b93ed16b0cab64d92688e6bb8746a3a2da9f77719bcea5460605f378e380c062edd213c69defae73ce6ea4713ee3de1afe89fc7904fb28e73eef385b018e22a66be4c5b999696b411ce9bf4e0810464543f19', '\x28b52ffd24200101007b2272756e5f6964223a22723135222c226d656d6f73223a7b22223a7b7d7d7db5fe472c');
INSERT INTO runwire.snapshots VALUES ('long', 288, 24, '\xadfdbc84d637810cbe27799e396a539d57261e16d0f64cab36c30ac1b1cd2cfed8cc69faedf7467402d788e1367c3e49ef6f93a060041ca64a169d67166e5de1bf9c15bf7c52db2a21a73b2a912e7752fbfb864884e6b2079e1cc609d1e182854249dcadf7e6f49249b2ade899594fe90190f20d2e304481e0bc9980e5a3993865faad7cc5d38e7050c6a3ba402e199c10f1d1b1aa771a8ce5381c5d383a108233d2b411a65afe2afe1e136469840b17915a69efa5cbe5bddcdf38a1647b4c79c797b2605313167aa07db12e5f16a339f637b1c8ed51ca0b26f7beb55300634e5e07f575b20a2d5629173fade282c7f6', '\x28b52ffd24200101007b2272756e5f6964223a22723233222c226d656d6f73223a7b22223a7b7d7d7d06f658e1');
INSERT INTO runwire.snapshots VALUES ('long', 384, 32, '\xa10482235b13cdab381b0e0e934e78a9142d46d56ca8a1d4b37693874315ccf7842fa33dba1a33ecbc4898b6697323b3060189e39c8bf20a64e75be38165cc4141618c483ad2b408886109d88d99a2ac8154d0ca2a42f6037d5446f158e5c667470f72871744486b7b0a74d5ded988b334c2d056b9545ddce3c1a80d36affb4b5d955027eb6ffccb7ce8bed43afa4e5ca20077472c8ef67a65fefaf57d650112a1ca3d91d03fa8a5c8fa9a11421f32935e0a24dc07c542b6c7dc6c1434c4e586d4895b90e593b282985251314d0428fd535f2ea9fb8201aa136b00285cf42e401da5605e9aad3ef2acb6544bacc3dff5', '\x28b52ffd24200101007b2272756e5f6964223a22723331222c226d656d6f73223a7b22223a7b7d7d7d4bc6b087');
INSERT INTO runwire.snapshots VALUES ('long', 480, 40, '\x48505c24940e64b0f788e24104d49c5d3aeea455803595b3b9db91f868bb35e3f6f7651142aa53d0cbfd0e908b0b20b23bfaf82a652e12c63d5b76ccf9192dc05022d94df19a6b63ac8e745157d9f527c2596142cba1350ee6919cec5e0f20f7c8b5da240be85cf396b6fdd9db3a4b1c45265aa90b933daab4b738eeb1ce0b9db418b9e844f7ea005b7caefd2f6bad78477e1f32493d0c5c514bb4ca88a72662f820b2258d12365152c66542ae7024d50a52ec1f6eade1cd1718b1e76381d0904ba68a2316b83eace07bd566096f828b7174dd6135caacf19df95b374cf4d3d3c86485eecb7262e57a3674116a8ad605', '\x28b52ffd24200101007b2272756e5f6964223a22723339222c226d656d6f73223a7b22223a7b7d7d7dd0d6fe0b');
INSERT INTO runwire.snapshots VALUES ('long', 576, 48, '\x066918e165de5b1eb033053bf4380875226b976d6163adf3fff8ba4281ccc12e8b60f11e59ff3df6d6c577b8120d015bddac41640dd1bc5b4977a828103482305974c8820f80d5b9c9a5db85192a632b027aae0888272bc80c327010b0de1379095ee1910f904244d37ebc78ecce7fd294a74d704275e3d774806ea3112f49f71e71acfec7d9242fe6eb742714afa5286bebc70a227c9157cee1a7a2be48f92cf873d03f9b59c182556ee328c3ef8caabb693c5bccbd0084249a65d86204745fdcbb810ba40cead6ec0b7f330554216c601aba48bc5502b5fca25de9071d5514c3eb95ef4791f67bae6935ea5ba5d898', '\x28b52ffd24200101007b2272756e5f6964223a22723437222c226d656d6f73223a7b22223a7b7d7d7da41d91ea');
INSERT INTO runwire.store VALUES (7, '\x7c2f10fde3affcfc6b1e9119deeb71599bf0ff503f4d9e80588b3d4a35ea43a4');
INSERT INTO runwire.threads VALUES ('long', 'default', 'r51', 'complete', 1000, 1626, 627, NULL, NULL, NULL, 'question 0', '{default}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO runwire.threads VALUES ('growing', 'default', '5cda203037906e8c', 'complete', 1798900000040, 1798900000311, 12, NULL, NULL, NULL, NULL, '{default}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO runwire.threads VALUES ('erased', NULL, NULL, 'erased', 1000, 1011, 0, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO runwire.threads VALUES ('asking', 'default', 'r', 'interrupted', 1000, 1010, 12, '["north","ada"]', 'north', 'ada', 'Asearch', '{default}', '{"n":1}', '{"[\"n\",\"1\"]"}', '{"users":["bo"],"tenant":false}', '{bo}', false);
INSERT INTO runwire.threads VALUES ('active', 'default', 'r1', 'running', 1000, 1000, 9, NULL, NULL, NULL, 'question 1', '{default}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO runwire.threads VALUES ('tree', 'default', 'r2', 'complete', 1000, 1057, 60, NULL, NULL, NULL, 'A trip', '{default}', '{"project":"travel"}', '{"[\"project\",\"travel\"]"}', NULL, NULL, NULL);
SELECT pg_catalog.setval('runwire.reads_id_seq', 1, true);
ALTER TABLE ONLY runwire.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (thread, seq);
ALTER TABLE ONLY runwire.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (thread, last);
ALTER TABLE ONLY runwire.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (thread);
ALTER TABLE ONLY runwire.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (node, id);
ALTER TABLE ONLY runwire.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runwire.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runwire.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (thread, key);
ALTER TABLE ONLY runwire.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (thread, seq);
ALTER TABLE ONLY runwire.payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (thread, hash);
ALTER TABLE ONLY runwire.pieces
    ADD CONSTRAINT pieces_pkey PRIMARY KEY (upload, place);
ALTER TABLE ONLY runwire.reads
    ADD CONSTRAINT reads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runwire.scores
    ADD CONSTRAINT scores_pkey PRIMARY KEY (thread, attempt, is_feedback, id);
ALTER TABLE ONLY runwire.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (thread, seq);
ALTER TABLE ONLY runwire.threads
    ADD CONSTRAINT threads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runwire.watches
    ADD CONSTRAINT watches_pkey PRIMARY KEY (thread, node);
CREATE INDEX attempts_series_idx ON runwire.attempts USING btree (series);
CREATE INDEX chunks_thread_idx ON runwire.chunks USING btree (thread) WHERE (NOT is_packed);
CREATE INDEX mail_node_idx ON runwire.mail USING btree (node);
CREATE INDEX notes_put_at_idx ON runwire.notes USING btree (put_at);
CREATE INDEX notices_due_idx ON runwire.notices USING btree (due);
CREATE INDEX payloads_upload_idx ON runwire.payloads USING btree (upload) WHERE (upload IS NOT NULL);
CREATE INDEX questions_expires_at_idx ON runwire.questions USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE UNIQUE INDEX questions_thread_md5_idx ON runwire.questions USING btree (thread, md5(id));
CREATE INDEX reads_thread_id_idx ON runwire.reads USING btree (thread_id);
CREATE INDEX threads_md5_updated_at_id_idx ON runwire.threads USING btree (md5(owner), updated_at, id) WHERE ((owner IS NOT NULL) AND (status <> 'erased'::text));
CREATE INDEX threads_updated_at_id_idx ON runwire.threads USING btree (updated_at, id) WHERE (status <> 'erased'::text);
CREATE INDEX threads_updated_at_id_idx1 ON runwire.threads USING btree (updated_at, id) WHERE (sharing IS NOT NULL);
CREATE INDEX threads_updated_at_id_idx2 ON runwire.threads USING btree (updated_at, id) WHERE (status = 'running'::text);
ALTER TABLE ONLY runwire.leases
    ADD CONSTRAINT leases_id_fkey FOREIGN KEY (id) REFERENCES runwire.nodes(id) ON DELETE CASCADE;
