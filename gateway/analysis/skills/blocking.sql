-- name: app_threads
SELECT 1 FROM $task_lanes CROSS JOIN slice USING (track_id) LIMIT 1

-- name: tasks
SELECT row_number() OVER (ORDER BY end_ts - ts DESC, ts) AS subject, *, (end_ts - ts) / 1e6 AS task_ms,
  coalesce(regexp_extract(name, '^(deliverInputEvent) '),
    iif(rtrim(name, '0123456789') GLOB '?* ', rtrim(rtrim(name, '0123456789')), name)) AS task
FROM $main_tasks ORDER BY subject LIMIT 3

-- name: any_task
SELECT 1 FROM $tasks

-- name: windows
SELECT subject AS window_id, subject, main_utid AS utid, max(t.ts, b.start_ts) AS ts, min(t.end_ts, b.end_ts) AS end_ts,
  NULL AS work_cause, 'untraced' AS whole_cause, 0 AS judges_cores
FROM $tasks t, $bounds b

-- name: causes
-- Launches, frames and ANRs are judged by their own skills. Any other task matters only if the user acts meanwhile.
-- A process that is no app may well sleep in a slice while it waits for work.
SELECT b.*, package, task, task_ms,
  iif(task_ms >= 250 AND share_pct >= 30 AND task NOT GLOB 'activity*'
      AND task NOT IN ('bindApplication', 'clientTransactionExecuted', 'Choreographer#doFrame')
      AND (is_app OR cause NOT IN ('sleep', 'unknown_wait')),
      'low', 'info') AS severity
FROM $blame b JOIN $tasks USING (subject) WHERE share_pct >= 20 ORDER BY cause_ms DESC, subject, cause, place

-- name: waits
SELECT s.id, s.name, ts, dur, t.process, t.name AS thread, t.is_main
FROM (SELECT id, name, ts, dur, track_id FROM slice WHERE name = 'binder transaction'
      UNION ALL SELECT id, name, ts, dur, track_id FROM slice WHERE name GLOB 'monitor contention with*') s
CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid), $bounds b
WHERE dur > 0 AND t.chosen AND ts < b.end_ts AND ts + dur > b.start_ts

-- name: binder_calls
WITH calls AS MATERIALIZED (SELECT * FROM $waits WHERE name = 'binder transaction'), served AS MATERIALIZED (
  SELECT slice_out AS id, t.process AS server FROM flow CROSS JOIN slice ON slice.id = slice_in
  CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid) WHERE +slice_out IN (SELECT id FROM calls)
)
SELECT process, thread, server, count() AS calls, sum(dur) / 1e6 AS wait_ms, max(dur) / 1e6 AS longest_ms,
  ts AS start_ts, ts + dur AS end_ts
FROM calls LEFT JOIN served USING (id) GROUP BY process, thread, server
ORDER BY thread = 'main' DESC, wait_ms DESC, 1, 2, 3

-- name: locks
SELECT process, thread, regexp_extract(name, 'with owner (.*?) \(\d+\)') AS owner,
  regexp_extract(name, '\) at (?:\S+ )?([^( ]+)\(') AS owner_method, count() AS waits, sum(dur) / 1e6 AS wait_ms,
  max(dur) / 1e6 AS longest_ms, ts AS start_ts, ts + dur AS end_ts
FROM $waits WHERE name != 'binder transaction' GROUP BY process, thread, owner_method
ORDER BY is_main DESC, wait_ms DESC, 1, 2, 4

-- name: headline
SELECT process, total(iif(name = 'binder transaction', dur, 0)) / 1e6 AS binder_ms,
  total(iif(name = 'binder transaction', 0, dur)) / 1e6 AS lock_ms
FROM $waits WHERE thread = 'main' GROUP BY process ORDER BY sum(dur) DESC, process
