-- Gives every instant of wait_chain.sql's walk exactly one cause, and sums them. causes.yaml has their words.

-- name: meanings (id)
-- For each slice met: its name without a frame's or an event's number, its kind, and its site, the nearest slice that is the app's
-- own doing and not the wait itself. Kinds of work are inherited from enclosing slices.
WITH RECURSIVE up(id, height, at) AS (
  SELECT id, 0, id FROM (SELECT own_id AS id FROM $walk UNION SELECT slice_id FROM $walk) WHERE id IS NOT NULL
  UNION ALL
  SELECT up.id, height + 1, parent_id FROM up CROSS JOIN $span_slices s ON s.id = at
  WHERE parent_id IS NOT NULL AND height < 12
), known AS MATERIALIZED (
  SELECT id AS at, coalesce(regexp_extract(name, '^(Choreographer#doFrame|deliverInputEvent) '),
      iif(rtrim(name, '0123456789') GLOB '?* ', rtrim(rtrim(name, '0123456789')), name)) AS name,
    CASE
      WHEN name GLOB 'WaitForGcToComplete*' OR name GLOB 'GC: Wait For*' OR name GLOB '* GC'
        OR name GLOB 'Lock contention on GC barrier*' THEN 'gc'
      WHEN name = 'binder transaction' OR name GLOB '[AH]IDL::*[cC]lient' THEN 'binder'
      WHEN name GLOB 'monitor contention*' OR name GLOB 'Lock contention on*' THEN 'lock'
      WHEN name LIKE 'sleep' OR name LIKE '%.sleep' OR name LIKE 'Thread.sleep%' THEN 'sleep'
      WHEN name GLOB 'L*;' OR name GLOB 'VerifyClass*' OR name GLOB 'OpenDexFilesFromOat*' THEN 'class_loading'
      WHEN name = 'mm_vmscan_direct_reclaim' THEN 'memory_pressure'
      WHEN name GLOB 'JIT compiling*' THEN 'jit'
      WHEN name = 'inflate' OR name GLOB 'RV CreateView*' OR name GLOB 'RV onCreateViewHolder*' THEN 'inflate'
      WHEN name LIKE '%decodeBitmap%' OR name GLOB 'ImageDecoder*' OR name GLOB 'Decoding *' THEN 'image_decode'
      WHEN name GLOB 'Compose:*' OR name GLOB 'Recomposer:*' THEN 'compose'
      WHEN name IN ('measure', 'layout', 'RV OnLayout', 'AndroidOwner:measureAndLayout') THEN 'layout'
      WHEN name IN ('shader_compile', 'ShaderCache::cache_miss') THEN 'shader'
      WHEN name GLOB 'dequeueBuffer*' OR name GLOB 'waiting for GPU completion*' OR name GLOB 'eglSwapBuffers*'
        THEN 'gpu'
      WHEN name IN ('postAndWait', 'syncAndDrawFrame') THEN 'render_thread'
    END AS kind
  FROM $span_slices WHERE id IN (SELECT at FROM up)
)
-- Prefixing the height makes min() pick the nearest.
SELECT CAST(id AS INT) AS id, min(iif(height = 0, name, NULL)) AS name,
  substr(min(iif(height = 0 OR kind NOT IN ('binder', 'lock', 'sleep'), char(65 + height) || kind, NULL)), 2) AS kind,
  substr(min(iif(coalesce(kind, '') IN ('binder', 'lock', 'sleep', 'gc', 'memory_pressure') OR name = 'binder reply',
                 NULL, char(65 + height) || name)), 2) AS site,
  min(iif(height < 2 AND name GLOB 'monitor contention with*',
          regexp_extract(name, '\) at (?:\S+ )?([^( ]+)\('), NULL)) AS owner_method
FROM up JOIN known USING (at) GROUP BY id

-- name: span_frequencies (cpu, ts)
SELECT cpu, ts, value AS khz FROM cpu_counter_track t CROSS JOIN counter ON track_id = t.id
WHERE t.name = 'cpufreq' AND ts < (SELECT max(end_ts) FROM $spans)

-- name: pieces
WITH joined AS (
  SELECT k.*, w.subject, w.work_cause, w.judges_cores, w.utid AS own_utid, k.end_ts - k.ts AS dur,
    own.state AS own_code, own.io_wait AS own_io, own.end_ts - own.ts AS own_dur, own.cpu,
    mine.name AS own_slice, mine.kind AS own_kind, mine.site AS own_site, mine.owner_method,
    theirs.kind, coalesce(theirs.site, nullif(theirs.name, 'binder reply')) AS slice, last.blocked_function,
    CASE
      WHEN last.state IS NULL THEN 'unknown'
      WHEN last.state = 'Running' THEN 'running'
      WHEN last.state IN ('R', 'R+') THEN 'runnable'
      WHEN last.state GLOB 'D*' THEN iif(last.io_wait = 0, 'kernel', 'io')
      ELSE 'sleeping'
    END AS state,
    -- A chain that comes back to one of its own threads through a lock, and stays so.
    k.next_utid IS NOT NULL AND k.hops < 6 AND 'lock' IN (mine.kind, theirs.kind)
      AND k.end_ts - k.ts > 500000000 AS deadlock
  FROM $walk k JOIN $windows w USING (window_id)
  CROSS JOIN $span_states own ON own.rowid = own_row CROSS JOIN $span_states last ON last.rowid = state_row
  LEFT JOIN $meanings mine ON mine.id = own_id LEFT JOIN $meanings theirs ON theirs.id = slice_id
)
SELECT j.window_id, subject, j.ts, j.end_ts, dur, hops, path, j.utid, first_utid, own_utid, own_id, own_slice, own_site,
  owner_method, slice, state, blocked_function,
  iif(hops = 0, state, iif(own_code IS NULL, 'unknown', 'sleeping')) AS own_state,
  CASE
    WHEN deadlock THEN 'deadlock'
    -- The moment between a wakeup and running is part of the wait that it ends.
    WHEN own_code IN ('R', 'R+')
      AND (own_dur > 2000000 OR coalesce(own_kind, '') NOT IN ('binder', 'lock', 'sleep', 'gc')) THEN 'cpu_starvation'
    WHEN own_kind IN ('binder', 'lock', 'sleep', 'gc', 'memory_pressure') THEN own_kind
    WHEN own_code GLOB 'D*' THEN iif(own_kind = 'gpu', 'gpu', iif(own_io = 0, 'kernel_wait', 'io'))
    WHEN own_code = 'Running' THEN CASE
      WHEN judges_cores AND core.is_small THEN 'slow_core'
      WHEN judges_cores AND 0.4 * core.top_khz > (
        SELECT khz FROM $span_frequencies f WHERE f.cpu = j.cpu AND f.ts <= j.ts + j.dur / 2 ORDER BY f.ts DESC LIMIT 1
      ) THEN 'low_frequency'
      WHEN own_kind = 'shader' THEN own_kind
      ELSE coalesce(work_cause, nullif(own_kind, 'gpu'), 'cpu_work') END
    -- What `draw` does outside its children is to hand the frame over, which older versions give no slice.
    WHEN hops = 0 AND (own_slice = 'draw' OR own_slice GLOB 'draw-*') THEN 'render_thread'
    WHEN own_code IS NULL AND own_id IS NOT NULL THEN coalesce(work_cause, own_kind, 'long_section')
    WHEN own_code IS NULL AND j.ts < me.born_ts THEN 'process_start'
    WHEN own_code IS NULL THEN iif(EXISTS (SELECT 1 FROM $scheduling), 'idle', 'untraced')
    WHEN 'gpu' IN (own_kind, kind) THEN 'gpu'
    WHEN own_kind = 'render_thread' OR first.name = 'RenderThread'
      THEN iif(state = 'runnable', 'cpu_starvation', 'render_thread')
    WHEN first.name = 'HeapTaskDaemon' THEN 'gc'
    -- Outside any slice a thread is waiting for messages, unless one of its app's own threads was at work for it.
    WHEN own_id IS NULL AND NOT coalesce(hops = 1 AND first.upid = me.upid AND state != 'sleeping'
                                         AND first.name NOT LIKE 'binder:%', 0) THEN 'idle'
    WHEN hops > 0 THEN 'thread_wait'
    ELSE iif(EXISTS (SELECT 1 FROM $wakeups), 'sleep', 'unknown_wait')
  END AS cause
FROM joined j CROSS JOIN $threads me ON me.utid = own_utid
LEFT JOIN $threads first ON first.utid = first_utid LEFT JOIN $cores core USING (cpu)
UNION ALL
SELECT window_id, subject, ts, end_ts, end_ts - ts, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
  NULL, whole_cause
FROM $windows WHERE utid IS NULL AND end_ts > ts

-- name: hogs
-- Who had the cores during each subject's longest waits for one.
WITH waits AS MATERIALIZED (
  SELECT * FROM (SELECT subject, ts, end_ts, row_number() OVER (PARTITION BY subject ORDER BY dur DESC, ts) AS place
                 FROM $pieces WHERE cause = 'cpu_starvation' AND dur > 1000000) WHERE place <= 20
), turns AS (
  SELECT subject, utid, min(s.ts + dur, w.end_ts) - max(s.ts, w.ts) AS ns FROM waits w CROSS JOIN sched s
  WHERE s.ts >= w.ts - 20000000 AND s.ts < w.end_ts AND dur <= 20000000
  UNION ALL
  SELECT subject, utid, min(s.ts + dur, w.end_ts) - max(s.ts, w.ts) FROM sched s CROSS JOIN waits w
  WHERE dur > 20000000 AND utid != 0 AND s.ts < (SELECT max(end_ts) FROM waits)
)
SELECT subject, process AS hog, max(ns) FROM (
  SELECT subject, process, sum(ns) AS ns FROM turns CROSS JOIN $threads USING (utid) WHERE ns > 0 AND NOT is_idle
  GROUP BY 1, 2
) GROUP BY subject

-- name: blame
-- Time by cause, with the part of it that matters most: where the thread was, and who was at the end of the chain.
WITH keyed AS MATERIALIZED (
  SELECT p.*, t.process, t.name AS thread,
    iif(cause IN ('sleep', 'unknown_wait', 'lock', 'thread_wait', 'deadlock'), coalesce(own_site, ''), '') AS place
  FROM $pieces p LEFT JOIN $threads t USING (utid)
), parts AS (
  SELECT subject, cause, place, own_site, own_slice, owner_method, first_utid, hops, process, thread, slice, state,
    blocked_function, ts, end_ts, sum(dur) AS part_ns, max(dur)
  FROM keyed GROUP BY subject, cause, place, process, slice, iif(hops > 0, state, NULL)
), biggest AS (
  SELECT *, max(part_ns), sum(part_ns) AS ns FROM parts GROUP BY subject, cause, place
), counted AS (
  SELECT subject, cause, place, count(DISTINCT own_id) AS sections
  FROM keyed GROUP BY subject, cause, place
)
SELECT subject, cause, place, ns / 1e6 AS cause_ms, 100.0 * ns / sum(ns) OVER (PARTITION BY subject) AS share_pct,
  sections, own_site AS site, iif(cause IN ('sleep', 'gc'), nullif(own_slice, own_site), NULL) AS section,
  part_ns / 1e6 AS part_ms, owner_method, first.name AS peer_thread, first.process AS peer_process,
  iif(hops > 0, thread, NULL) AS end_thread, iif(hops > 0, b.process, NULL) AS end_process,
  iif(hops > 0, state, NULL) AS end_state, iif(hops > 0, slice, NULL) AS end_slice, blocked_function,
  iif(cause = 'cpu_starvation', hog, NULL) AS hog, ts AS start_ts, end_ts,
  iif(cause = 'thread_wait' AND NOT EXISTS (SELECT 1 FROM thread_state WHERE irq_context = 1), 'waker', NULL) AS doubt,
  cause IN ('cpu_work', 'long_section', 'class_loading', 'jit', 'inflate', 'image_decode', 'compose', 'layout',
            'shader', 'render_thread', 'gpu') AS is_work
FROM biggest b JOIN counted USING (subject, cause, place)
LEFT JOIN $threads first ON first.utid = first_utid LEFT JOIN $hogs USING (subject)

-- name: chains
-- This and the next two describe the first subject only.
WITH grouped AS (
  SELECT path, state, slice, cause, sum(dur) / 1e6 AS chain_ms FROM $pieces
  WHERE subject = 1 AND (hops > 0 OR state IN ('sleeping', 'io', 'kernel'))
  GROUP BY path, state, slice, cause ORDER BY chain_ms DESC, path, slice LIMIT 9
)
SELECT (SELECT group_concat(name || iif(name = process, '', ' (' || process || ')'), ' → ' ORDER BY hop.key)
        FROM json_each('[' || trim(grouped.path, ',') || ']') hop CROSS JOIN $threads ON utid = hop.value) AS chain,
  cause, state, slice, chain_ms
FROM grouped ORDER BY chain_ms DESC, path, slice

-- name: phases
SELECT coalesce(own_slice, iif(own_utid IS NULL, '(' || cause || ')', '(outside any slice)')) AS phase,
  sum(dur) / 1e6 AS self_ms, 100.0 * sum(dur) / sum(sum(dur)) OVER () AS share_pct
FROM $pieces WHERE subject = 1 GROUP BY phase ORDER BY self_ms DESC, phase

-- name: states
SELECT own_state AS state, sum(dur) / 1e6 AS state_ms, 100.0 * sum(dur) / sum(sum(dur)) OVER () AS share_pct
FROM $pieces WHERE subject = 1 AND own_state IS NOT NULL GROUP BY own_state ORDER BY state_ms DESC, state

-- name: blocked_reasons
SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM $pieces WHERE cause = 'io')
  OR EXISTS (SELECT 1 FROM thread_state WHERE io_wait IS NOT NULL)

-- name: state_totals
SELECT subject, total(iif(own_state = 'running', dur, 0)) / 1e6 AS running_ms,
  total(iif(own_state = 'runnable', dur, 0)) / 1e6 AS runnable_ms,
  total(iif(own_state = 'sleeping', dur, 0)) / 1e6 AS sleeping_ms,
  total(iif(own_state IN ('io', 'kernel'), dur, 0)) / 1e6 AS blocked_ms
FROM $pieces WHERE own_state != 'unknown' GROUP BY subject
