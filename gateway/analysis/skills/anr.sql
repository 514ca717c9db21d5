-- name: anr_reports
SELECT 1 FROM $anr_markers
UNION ALL
SELECT 1 FROM $threads JOIN $lanes USING (utid) WHERE process = 'system_server'
  AND coalesce((SELECT int_value FROM metadata WHERE name = 'android_sdk_version'), 33) >= 33
  AND EXISTS (SELECT 1 FROM metadata WHERE name = 'trace_config_pbtxt' AND str_value GLOB '*atrace_categories: "am"*')
LIMIT 1

-- name: anr_sources
SELECT 1 FROM $anr_markers UNION ALL SELECT 1 FROM $tasks LIMIT 1

-- name: stalls
SELECT 1 FROM $anrs LIMIT 1

-- name: subjects
SELECT row_number() OVER (ORDER BY anr_type IS NULL, start_ts, upid) AS subject, *, (end_ts - start_ts) / 1e6 AS window_ms,
  iif(anr_type IS NULL, 'stall', 'anr') AS kind,
  iif(anr_type IS NOT NULL OR end_ts - start_ts >= 5000000000, 'critical', 'high') AS severity
FROM $anrs ORDER BY subject LIMIT 5

-- name: windows
SELECT subject AS window_id, subject, main_utid AS utid, max(s.start_ts, b.start_ts) AS ts, min(s.end_ts, b.end_ts) AS end_ts,
  NULL AS work_cause, 'untraced' AS whole_cause
FROM $subjects s, $bounds b

-- name: causes
SELECT b.*, package, kind, anr_type, window_ms,
  iif(share_pct >= 30 OR cause_ms = max(cause_ms) OVER (PARTITION BY subject), severity, 'info') AS severity
FROM $blame b JOIN $subjects USING (subject) WHERE share_pct >= 5 ORDER BY cause_ms DESC, subject, cause, place

-- name: frozen
INCLUDE PERFETTO MODULE android.freezer;
SELECT package, window_ms, sum(min(f.ts + f.dur, s.end_ts) - max(f.ts, s.start_ts)) / 1e6 AS frozen_ms, start_ts, end_ts
FROM $subjects s JOIN android_freezer_events f USING (upid) WHERE f.ts < s.end_ts AND f.ts + f.dur > s.start_ts
GROUP BY subject HAVING frozen_ms > 0.3 * window_ms ORDER BY frozen_ms DESC, subject

-- name: summary
SELECT * FROM $subjects LEFT JOIN $state_totals USING (subject) ORDER BY subject

-- name: calm
SELECT package, name AS task, length / 1e6 AS longest_ms, ts AS start_ts, end_ts FROM $tasks
WHERE NOT EXISTS (SELECT 1 FROM $anrs) ORDER BY length DESC, upid

-- name: headline
SELECT package, length / 1e6 AS longest_task_ms, (SELECT count(anr_type) FROM $anrs a WHERE a.upid = t.upid) AS anrs
FROM $tasks t ORDER BY length DESC, upid
