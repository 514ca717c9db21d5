-- name: anr_reports
SELECT 1 FROM $anr_markers
UNION ALL
SELECT 1 FROM $threads JOIN $lanes USING (utid) WHERE process = 'system_server'
  AND coalesce((SELECT int_value FROM metadata WHERE name = 'android_sdk_version'), 33) >= 33
  AND EXISTS (SELECT 1 FROM metadata WHERE name = 'trace_config_pbtxt' AND str_value GLOB '*atrace_categories: "am"*')
LIMIT 1

-- name: logged
-- Before Android 13 only the log names an ANR, and it does so seconds later, so it gives no window.
SELECT * FROM (SELECT regexp_extract(msg, '^ANR in ([\w.:]+)') AS package,
    regexp_extract(msg, 'Reason: (.+)') AS reason, ts AS start_ts
               FROM android_logs, $bounds b WHERE msg GLOB 'ANR in *' AND tag = 'ActivityManager' AND ts >= b.start_ts
                 AND ts < b.end_ts)
WHERE (:package IS NULL OR instr(package || ':', :package || ':') = 1) AND NOT EXISTS (SELECT 1 FROM $anr_markers)
ORDER BY start_ts

-- name: anr_sources
SELECT 1 FROM $anr_markers UNION ALL SELECT 1 FROM $logged
UNION ALL SELECT 1 FROM $main_lanes CROSS JOIN slice USING (track_id) LIMIT 1

-- name: stalls
SELECT 1 FROM $anrs LIMIT 1

-- name: subjects
SELECT row_number() OVER (ORDER BY anr_type IS NULL, start_ts, upid) AS subject, *,
  (end_ts - start_ts) / 1e6 AS window_ms,
  iif(anr_type IS NULL, 'stall', 'anr') AS kind,
  iif(anr_type IS NOT NULL OR end_ts - start_ts >= 5000000000, 'critical', 'high') AS severity
FROM $anrs ORDER BY subject LIMIT 5

-- name: windows
SELECT subject AS window_id, subject, main_utid AS utid, max(s.start_ts, b.start_ts) AS ts,
  min(s.end_ts, b.end_ts) AS end_ts,
  NULL AS work_cause, 'untraced' AS whole_cause, 0 AS judges_cores
FROM $subjects s, $bounds b WHERE main_utid IS NOT NULL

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
-- An ANR whose process cannot be found has no causes to carry its severity.
SELECT *, iif(main_utid IS NULL, 'critical', 'info') AS own_severity
FROM $subjects LEFT JOIN $state_totals USING (subject) ORDER BY subject

-- name: calm
SELECT iif(EXISTS (SELECT 1 FROM $anr_reports), 'recorded', 'unrecorded') AS reports, package, name AS task,
  (end_ts - ts) / 1e6 AS longest_ms, ts AS start_ts, end_ts
FROM (SELECT 1) LEFT JOIN $long_tasks
WHERE NOT EXISTS (SELECT 1 FROM $anrs) AND NOT EXISTS (SELECT 1 FROM $logged) ORDER BY longest_ms DESC, ts LIMIT 1

-- name: headline
SELECT package, max(end_ts - ts) / 1e6 AS longest_task_ms,
  (SELECT count(anr_type) FROM $anrs a WHERE a.package = t.package) AS anrs
FROM $long_tasks t GROUP BY package ORDER BY 2 DESC, 1
