-- Whatever a serving node changes takes one statement, so that a node which freezes holds no lock.

CREATE TYPE head AS (
    id text, agent text, run_id text, status text, created_at bigint, updated_at bigint, seq bigint,
    owner text, tenant text, username text, title text, agents text[]
);
CREATE TYPE label AS (
    id text, title text, metadata text, entries text[], shares boolean, sharing text, guests text[], to_tenant boolean
);
CREATE TYPE attempt AS (
    series bigint, agent text, backend text, thread text, seq bigint, run_id text, time bigint, duration bigint,
    status integer, error text, fell_back integer, retries integer, first_token float8, speed float8, input float8,
    cached float8, output float8, tool_calls integer, tool_successes integer, tool_failures integer
);
CREATE TYPE score AS (thread text, seq bigint, run_id text, backend text, is_feedback boolean, id text, score integer);

CREATE FUNCTION put_score(s score) RETURNS void LANGUAGE plpgsql AS $$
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

-- Repeating it is harmless.
CREATE FUNCTION put(
    heads head[], labels label[], new_chunks chunks[], new_payloads payloads[], new_snapshots snapshots[],
    asked questions[], settled questions[], due_notices notices[], delivered notices[],
    new_attempts attempt[], new_scores score[]
) RETURNS void LANGUAGE plpgsql AS $$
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

-- Checks the lease and writes the journal. It gives no row to a write that was given up and has been overtaken.
CREATE FUNCTION as_owner(me text, number bigint, changed text[], row_id bigint, row_lines bytea, drop_before bigint)
RETURNS SETOF boolean LANGUAGE plpgsql AS $$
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

-- Removes a fenced node and frees its threads. It gives a row only to the first who tries.
CREATE FUNCTION as_heir(dead text) RETURNS SETOF boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM nodes WHERE id = dead AND is_fenced;
    IF FOUND THEN
        DELETE FROM journal WHERE node = dead;
        DELETE FROM claims WHERE node = dead;
        DELETE FROM watches WHERE node = dead;
        RETURN NEXT true;
    END IF;
END $$;

CREATE FUNCTION erase(gone text[]) RETURNS void LANGUAGE plpgsql AS $$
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

-- Does nothing if another has packed across either end, or has erased the thread.
CREATE FUNCTION put_segment(s chunks) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM threads WHERE id = s.thread FOR NO KEY UPDATE;
    IF EXISTS (SELECT FROM chunks WHERE thread = s.thread AND last = s.last)
        AND s.first = (SELECT first FROM chunks WHERE thread = s.thread AND last >= s.first ORDER BY last LIMIT 1)
    THEN
        DELETE FROM chunks WHERE thread = s.thread AND last BETWEEN s.first AND s.last;
        INSERT INTO chunks SELECT s.*;
    END IF;
END $$;

-- Renews a lease, and fences those that have run out. A node that is new, or was out of touch itself, judges nobody
-- for a while: it may have been the database that was away, and the others need time to come back too.
CREATE FUNCTION beat(me text, is_serving boolean, lease interval)
RETURNS TABLE (node_id text, is_dead boolean, is_server boolean) LANGUAGE plpgsql AS $$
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

CREATE VIEW heads AS SELECT
    id, agent, run_id, status, created_at, updated_at,
    coalesce((SELECT max(last) FROM chunks WHERE thread = t.id), 0) AS seq, owner, title, metadata,
    (SELECT count(*) FROM questions WHERE thread = t.id AND run_id = t.run_id) AS open_questions, sharing, agents,
    status_seq, tenant, username, entries, guests, is_open_to_tenant
FROM threads AS t;

-- Changes which threads a node owns and watches, and tells how they stand. Under the locks, of a node that begins to
-- watch and one that claims, the second always sees the first. Numbers keep a meeting that was given up from undoing
-- a later one.
CREATE FUNCTION meet(me text, number bigint, watched text[], unwatched text[], claimed text[], released text[])
RETURNS TABLE (thread_id text, holder text, watchers text[], head heads) LANGUAGE plpgsql AS $$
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
