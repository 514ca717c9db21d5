-- Where a thread's wall time went. A skill defines
--   windows(window_id, subject, utid, ts, end_ts, work_cause, whole_cause, judges_cores)
-- and reads the queries of blame.sql. While the window's thread sleeps, the walk moves to the binder server, lock owner
-- or waker, for that same interval only. Results are summed by `subject`. `work_cause` renames plain running time, and
-- `whole_cause` labels a window that has no thread. `judges_cores` is 0 where no faster core could have saved it.

-- name: spans (end_ts)
-- The windows, merged. Only events that touch them are copied and indexed.
-- A short event belongs to the first span that ends after it starts, so it starts no earlier than `scan_ts`.
SELECT min(ts) AS ts, CAST(max(end_ts) AS INT) AS end_ts,
  max(min(ts) - 20000000, lag(max(end_ts), 1, 0) OVER (ORDER BY span)) AS scan_ts
FROM (
  SELECT *, sum(opens) OVER (ORDER BY ts, window_id) AS span FROM (
    SELECT window_id, ts, end_ts,
      ts > coalesce(max(end_ts) OVER (ORDER BY ts, window_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), -1)
        AS opens
    FROM $windows WHERE utid IS NOT NULL AND end_ts > ts))
GROUP BY span

-- name: span_states (utid, ts)
-- Those that start in a span are found by binary search; those that reach into one from before, by their length.
SELECT utid, s.ts, s.ts + dur AS end_ts, state, io_wait, cpu, blocked_function FROM $spans w CROSS JOIN thread_state s
WHERE s.ts >= w.scan_ts AND s.ts < w.end_ts AND dur > 0 AND dur <= 20000000 AND s.ts + dur > w.ts
UNION ALL
SELECT utid, ts, ts + dur, state, io_wait, cpu, blocked_function FROM thread_state s
WHERE dur > 20000000 AND (SELECT ts FROM $spans WHERE end_ts > s.ts ORDER BY end_ts LIMIT 1) < ts + dur
UNION ALL
-- A thread that is left runnable for good has more likely lost its later events than starved.
SELECT utid, ts, trace_end() + 1, iif(state IN ('R', 'R+'), NULL, state), io_wait, cpu, blocked_function
FROM thread_state WHERE dur = -1
UNION ALL
-- Before a thread's first recorded state, its state is unknown.
SELECT utid, -1, 1 << 62, NULL, NULL, NULL, NULL FROM $threads

-- name: span_slices (id)
WITH touching AS (
  SELECT s.id, track_id, s.ts, s.ts + dur AS end_ts, depth, parent_id, name
  FROM $spans w CROSS JOIN slice s
  WHERE s.ts >= w.scan_ts AND s.ts < w.end_ts AND dur > 0 AND dur <= 20000000 AND s.ts + dur > w.ts
  UNION ALL
  SELECT id, track_id, ts, ts + dur, depth, parent_id, name FROM slice s
  WHERE dur > 20000000 AND (SELECT ts FROM $spans WHERE end_ts > s.ts ORDER BY end_ts LIMIT 1) < ts + dur
  UNION ALL
  SELECT id, track_id, ts, trace_end() + 1, depth, parent_id, name FROM slice WHERE dur = -1
)
SELECT id, utid, ts, end_ts, depth, parent_id, coalesce(name, '') AS name
FROM touching CROSS JOIN $lanes USING (track_id) WHERE is_first

-- name: marks (utid, ts)
-- From each mark to the next, `id` is the thread's innermost slice.
SELECT utid, CAST(ts AS INT) AS ts, id, max(precedence) AS precedence FROM (
  SELECT utid, ts, id, 1 + depth AS precedence FROM $span_slices
  UNION ALL SELECT utid, end_ts, parent_id, -depth FROM $span_slices
  UNION ALL SELECT utid, -1, NULL, 0 FROM $threads
) GROUP BY utid, ts

-- name: blockers (id)
-- Slices that name the thread they wait for. A sleep waits for none, whoever was on the core when its timer fired.
SELECT id, max(utid) AS utid FROM (
  SELECT call.id, reply.utid
  FROM flow CROSS JOIN $span_slices call ON call.id = slice_out
  CROSS JOIN slice ON slice.id = slice_in CROSS JOIN $lanes reply USING (track_id)
  WHERE call.name = 'binder transaction'
  UNION ALL
  SELECT s.id, owner.utid
  FROM (SELECT id, utid, CAST(regexp_extract(name, '\((?:owner tid: )?(\d+)\)') AS INT) AS tid FROM $span_slices
        WHERE name GLOB 'monitor contention with*' OR name GLOB 'Lock contention on*') s
  JOIN $threads waiter USING (utid) JOIN $threads owner ON owner.tid = s.tid AND owner.upid IS waiter.upid
  UNION ALL
  SELECT id, NULL FROM $span_slices WHERE name LIKE 'sleep' OR name LIKE '%.sleep' OR name LIKE 'Thread.sleep%'
) GROUP BY id

-- name: walk
-- One row for each stretch in which no thread of the chain changes state or slice. `own_*` is the window's thread.
WITH RECURSIVE step(
  window_id, hops, path, ts, end_ts, utid, state_row, slice_id, own_row, own_id, first_utid, next_utid
) AS (
  SELECT window_id, -1, ',', ts, end_ts, NULL, NULL, NULL, NULL, NULL, NULL, utid FROM $windows WHERE end_ts > ts
  UNION ALL
  SELECT window_id, hops + 1, path || s.utid || ',', max(step.ts, s.ts, m.ts),
    min(step.end_ts, coalesce((SELECT min(ts) FROM $span_states WHERE utid = s.utid AND ts > s.ts), step.end_ts),
        coalesce((SELECT min(ts) FROM $marks WHERE utid = m.utid AND ts > m.ts), step.end_ts)),
    s.utid, s.rowid, m.id, iif(hops < 0, s.rowid, own_row), iif(hops < 0, m.id, own_id),
    iif(hops = 0, s.utid, first_utid),
    CASE
      WHEN coalesce(s.state, 'S') != 'S' THEN NULL
      WHEN b.id IS NOT NULL THEN b.utid
      WHEN s.state = 'S' THEN (
        -- The idle task and interrupts end a chain. Older traces do not flag interrupts, so there a timer looks like
        -- whichever thread it interrupted: inside a slice, only a waker of the same process is believed.
        SELECT waker.utid FROM thread_state woken
        CROSS JOIN $threads waker ON waker.utid = woken.waker_utid CROSS JOIN $threads sleeper ON sleeper.utid = s.utid
        WHERE woken.ts = s.end_ts AND +woken.utid = s.utid AND NOT waker.is_idle AND woken.irq_context IS NOT 1
          AND (m.id IS NULL OR waker.upid = sleeper.upid OR EXISTS (SELECT 1 FROM thread_state WHERE irq_context = 1)))
    END
  FROM step
  CROSS JOIN $span_states s ON s.utid = next_utid AND s.ts < step.end_ts
    AND s.ts >= (SELECT max(ts) FROM $span_states WHERE utid = next_utid AND ts <= step.ts)
  CROSS JOIN $marks m ON m.utid = s.utid
    AND m.ts < min(step.end_ts,
                   coalesce((SELECT min(ts) FROM $span_states WHERE utid = s.utid AND ts > s.ts), step.end_ts))
    AND m.ts >= (SELECT max(ts) FROM $marks WHERE utid = s.utid AND ts <= max(step.ts, s.ts))
  LEFT JOIN $blockers b ON b.id = m.id
  WHERE hops < 6 AND NOT instr(path, ',' || next_utid || ',')
)
SELECT * FROM step WHERE hops >= 0 AND (next_utid IS NULL OR hops = 6 OR instr(path, ',' || next_utid || ','))
