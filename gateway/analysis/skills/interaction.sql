-- name: web_interactions
SELECT ts, e.end_ts, extract_arg(args, data || 'type') AS type,
  extract_arg(args, data || 'processingStart') - extract_arg(args, data || 'timeStamp') AS delivery_ms,
  extract_arg(args, data || 'processingEnd') - extract_arg(args, data || 'processingStart') AS handling_ms
FROM $web_events e, $bounds b
WHERE name = 'EventTiming' AND extract_arg(args, data || 'interactionId') > 0
  AND ts < b.end_ts AND e.end_ts > max(b.start_ts, ts)

-- name: web_inputs
-- A page's slowest interaction, as INP counts them. The events of one click end together, and its handler is the longest.
SELECT type AS event, (e.end_ts - e.ts) / 1e6 AS latency_ms, delivery_ms, handling_ms,
  max((e.end_ts - e.ts) / 1e6 - delivery_ms - handling_ms, 0) AS drawing_ms, e.ts AS start_ts, e.end_ts,
  CASE WHEN e.end_ts - e.ts >= 500e6 THEN 'high' WHEN e.end_ts - e.ts >= 200e6 THEN 'warning' ELSE 'info' END AS severity,
  (t.end_ts - t.ts) / 1e6 AS task_ms, script, function, layout_ms
FROM (SELECT * FROM $web_interactions
      ORDER BY max(end_ts - ts) OVER (PARTITION BY end_ts / 1000000) DESC, handling_ms DESC, ts LIMIT 1) e
LEFT JOIN $web_tasks t ON t.ts < e.end_ts AND t.end_ts > e.ts AND t.thread != 'CrBrowserMain'
LEFT JOIN $web_work USING (id)
ORDER BY min(t.end_ts, e.end_ts) - max(t.ts, e.ts) DESC, t.ts LIMIT 1

-- name: input_frames
SELECT 1 FROM $frame_timeline UNION ALL SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM $input_events)

-- name: any_input
SELECT 1 FROM $input_events UNION ALL SELECT 1 FROM $web_interactions LIMIT 1

-- name: presented (token)
SELECT CAST(display_frame_token AS INT) AS token, ts + dur AS ts FROM actual_frame_timeline_slice
WHERE layer_name IS NULL AND dur > 0

-- name: draw_order (upid, end_ts)
SELECT d.upid, d.ts, CAST(d.end_ts AS INT) AS end_ts, f.ts + f.dur AS drawn_ts,
  (SELECT max(ts) FROM $presented WHERE token = display_frame_token) AS shown_ts
FROM $frames f JOIN $do_frames d ON d.rowid = do_frame WHERE NOT dropped

-- name: latencies
-- An event's frame is the first that ends after it was handled, if one starts promptly: an event may draw nothing.
SELECT *, (coalesce(age, 0) + coalesce(shown_ts, drawn_ts, end_ts) - ts) / 1e6 AS latency_ms FROM (
  SELECT e.upid, e.utid, package, e.ts, e.end_ts, age, drawn_ts, shown_ts
  FROM $input_events e LEFT JOIN $draw_order d ON d.ts < e.end_ts + 100000000
    AND d.rowid = (SELECT rowid FROM $draw_order WHERE upid = e.upid AND end_ts >= e.end_ts ORDER BY end_ts LIMIT 1)
)

-- name: subjects
-- The slowest event of each app, stage by stage. People notice a response from about 100 ms.
SELECT row_number() OVER (ORDER BY latency_ms DESC, upid) AS subject, *, age / 1e6 AS delivery_ms,
  (end_ts - ts) / 1e6 AS handling_ms,
  (drawn_ts - end_ts) / 1e6 AS drawing_ms, (shown_ts - drawn_ts) / 1e6 AS display_ms, ts - coalesce(age, 0) AS start_ts,
  CASE WHEN latency_ms >= 500 THEN 'high' WHEN latency_ms >= 200 THEN 'warning' ELSE 'info' END AS severity
FROM (SELECT *, max(latency_ms), count() AS events FROM $latencies GROUP BY upid) ORDER BY subject LIMIT 3

-- name: windows
SELECT subject AS window_id, subject, utid, start_ts AS ts, coalesce(drawn_ts, end_ts) AS end_ts, NULL AS work_cause,
  'untraced' AS whole_cause, 1 AS judges_cores
FROM $subjects

-- name: causes
SELECT b.*, package, latency_ms, iif(share_pct >= 30, severity, 'info') AS severity
FROM $blame b JOIN $subjects USING (subject)
WHERE share_pct >= 10 AND latency_ms >= 100 ORDER BY cause_ms DESC, subject, cause, place

-- name: headline
SELECT package, count() AS events, percentile(latency_ms, 50) AS p50_ms, percentile(latency_ms, 90) AS p90_ms
FROM $latencies GROUP BY package ORDER BY p90_ms DESC, package
