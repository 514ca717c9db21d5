-- ANRs and long main-thread tasks, for the ANR and blocking skills and the timeline.

-- name: anr_markers
SELECT 1 FROM counter_track WHERE name GLOB 'ErrorId:*' LIMIT 1

-- name: task_lanes (track_id)
-- The main threads of apps. With scheduling data, other processes count too if they were asked for or there is no app.
WITH mains AS MATERIALIZED (
  SELECT track_id, upid, a.name AS package, main_utid, coalesce(a.end_ts, trace_end()) AS died_ts, is_app
  FROM $apps a JOIN $lanes l ON l.utid = a.main_utid WHERE chosen AND is_first
)
SELECT * FROM mains WHERE is_app OR (EXISTS (SELECT 1 FROM $scheduling) AND NOT EXISTS (SELECT 1 FROM mains WHERE is_app))

-- name: main_lanes (track_id)
SELECT * FROM $task_lanes WHERE is_app

-- name: main_tasks
-- Tasks of a main thread from 50 ms. One that never closed ends with the trace, unless frames were drawn
-- inside it: then its end was lost, and the thread went on.
SELECT upid, package, main_utid, is_app, name, ts, ts + iif(dur < 0, died_ts - ts, dur) AS end_ts
FROM (SELECT track_id, name, ts, dur FROM slice WHERE dur >= 50000000 AND depth = 0
      UNION ALL SELECT track_id, name, ts, dur FROM slice WHERE dur = -1 AND depth = 0) s
CROSS JOIN $task_lanes USING (track_id), $bounds b
WHERE ts < b.end_ts AND (dur < 0 OR ts + dur > b.start_ts) AND (dur > 0 OR (died_ts - ts >= 50000000
  AND NOT EXISTS (SELECT 1 FROM slice WHERE track_id = s.track_id AND ts > s.ts AND depth = 1
                  AND name GLOB 'Choreographer#doFrame*' AND name NOT GLOB '*resynced*')))

-- name: long_tasks
SELECT * FROM $main_tasks WHERE is_app

-- name: anrs
-- An ANR's timestamp is the end of its stall, and its timeout depends on its type.
INCLUDE PERFETTO MODULE android.anrs;
WITH reported AS MATERIALIZED (
  SELECT coalesce(r.process_name, a.name) AS package, a.upid, a.main_utid,
    coalesce(anr_type, 'UNKNOWN_ANR_TYPE') AS anr_type,
    subject AS reason, r.ts - iif(timer_delay < 10000000000, timer_delay, 0) AS end_ts,
    coalesce(anr_dur_ms, CAST(regexp_extract(subject, '[Ww]aited (\d+)ms') AS INT), default_anr_dur_ms, 5000)
      AS timeout_ms,
    max(coalesce(a.start_ts, 0))
  FROM android_anrs r
  -- Pids are reused, and older reports give only the name.
  LEFT JOIN $apps a ON iif(r.pid > 0, a.pid = r.pid, a.name = r.process_name) AND coalesce(a.start_ts, 0) <= r.ts
  WHERE :package IS NULL OR a.chosen OR r.process_name = :package
  GROUP BY error_id
)
SELECT package, upid, main_utid, anr_type, reason, timeout_ms,
  max(r.end_ts - timeout_ms * 1000000, trace_start()) AS start_ts, r.end_ts
FROM reported r, $bounds b WHERE r.end_ts > b.start_ts AND r.end_ts - timeout_ms * 1000000 < b.end_ts
UNION ALL
SELECT package, upid, main_utid, NULL, NULL, NULL, ts, end_ts FROM $long_tasks t
WHERE end_ts - ts >= 2000000000
  AND NOT EXISTS (SELECT 1 FROM reported r
      WHERE r.upid = t.upid AND r.end_ts > t.ts AND r.end_ts - timeout_ms * 1000000 < t.end_ts)
