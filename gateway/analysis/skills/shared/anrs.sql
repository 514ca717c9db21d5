-- ANRs, and main-thread stalls that the system did not report, for the ANR skill and the timeline.

-- name: anr_markers
SELECT 1 FROM counter_track WHERE name GLOB 'ErrorId:*' LIMIT 1

-- name: tasks
-- The longest task of each app's main thread. One that never closed counts only if nothing began inside it for
-- that long: otherwise its end was lost, and the thread went on.
SELECT a.upid, a.name AS package, a.main_utid, s.name, s.ts, max(iif(s.dur < 0, coalesce(a.end_ts, trace_end()) - max(s.ts,
  (SELECT max(ts) FROM slice WHERE track_id = s.track_id)), s.dur)) AS length, s.ts + iif(s.dur < 0, coalesce(a.end_ts, trace_end()) - s.ts, s.dur) AS end_ts
FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes l USING (track_id) CROSS JOIN $threads t USING (utid) CROSS JOIN $apps a USING (upid)
WHERE s.depth = 0 AND t.is_main AND a.is_app AND a.chosen AND s.ts < b.end_ts AND (s.dur < 0 OR s.ts + s.dur > b.start_ts)
GROUP BY a.upid

-- name: anrs
-- An ANR's timestamp is the end of its stall, and its timeout depends on its type.
INCLUDE PERFETTO MODULE android.anrs;
WITH reported AS MATERIALIZED (
  SELECT coalesce(r.process_name, a.name) AS package, a.upid, a.main_utid, coalesce(anr_type, 'UNKNOWN_ANR_TYPE') AS anr_type,
    subject AS reason, r.ts - iif(timer_delay < 10000000000, timer_delay, 0) AS end_ts,
    coalesce(anr_dur_ms, CAST(regexp_extract(subject, '[Ww]aited (\d+)ms') AS INT), default_anr_dur_ms, 5000) AS timeout_ms,
    max(coalesce(a.start_ts, 0))
  FROM android_anrs r
  -- Pids are reused, and older reports give only the name.
  LEFT JOIN $apps a ON iif(r.pid > 0, a.pid = r.pid, a.name = r.process_name) AND coalesce(a.start_ts, 0) <= r.ts
  WHERE :package IS NULL OR a.chosen OR r.process_name = :package
  GROUP BY error_id
)
SELECT package, upid, main_utid, anr_type, reason, timeout_ms, max(r.end_ts - timeout_ms * 1000000, trace_start()) AS start_ts, r.end_ts
FROM reported r, $bounds b WHERE r.end_ts > b.start_ts AND r.end_ts - timeout_ms * 1000000 < b.end_ts
UNION ALL
SELECT package, upid, main_utid, NULL, NULL, NULL, ts, end_ts FROM $tasks t
WHERE length >= 2000000000
  AND NOT EXISTS (SELECT 1 FROM reported r WHERE r.upid = t.upid AND r.end_ts > t.ts AND r.end_ts - timeout_ms * 1000000 < t.end_ts)
