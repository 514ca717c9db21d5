-- name: waits
SELECT utid, io_wait, blocked_function, count() AS waits, sum(min(ts + dur, b.end_ts) - max(ts, b.start_ts)) AS ns,
  max(dur) AS longest,
  ts AS start_ts, ts + dur AS end_ts
FROM $bounds b CROSS JOIN thread_state WHERE state GLOB 'D*' AND dur > 0 AND ts < b.end_ts AND ts + dur > b.start_ts
GROUP BY 1, 2, 3

-- name: blocked_reasons
SELECT 1 FROM thread_state WHERE io_wait IS NOT NULL UNION ALL SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM $waits) LIMIT 1

-- name: by_thread
-- Many kernel threads idle in this state, so those that wait for a disk, and apps' threads, come first.
SELECT t.name AS thread, nullif(process, t.name) AS process, sum(ns) / 1e6 AS blocked_ms,
  sum(iif(io_wait IS NULL, NULL, io_wait * ns)) / 1e6 AS disk_ms,
  sum(waits) AS waits, max(longest) / 1e6 AS longest_ms, blocked_function, w.start_ts, w.end_ts
FROM $waits w JOIN $threads t USING (utid) LEFT JOIN $apps a USING (upid) WHERE t.chosen
GROUP BY utid ORDER BY disk_ms DESC, a.is_app IS 1 AND blocked_ms >= 10 DESC, blocked_ms DESC, utid

-- name: by_cause
SELECT CASE io_wait WHEN 1 THEN 'disk' WHEN 0 THEN 'other' ELSE 'not recorded' END AS wait, blocked_function,
  sum(ns) / 1e6 AS blocked_ms, sum(waits) AS waits
FROM $waits JOIN $threads USING (utid) WHERE chosen GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2

-- name: requests
SELECT extract_arg(t.dimension_arg_set_id, 'block_device') AS device, count() AS requests, avg(dur) / 1e6 AS mean_ms,
  max(dur) / 1e6 AS longest_ms
FROM track t CROSS JOIN slice s ON s.track_id = t.id, $bounds b
WHERE t.type = 'block_io' AND dur >= 0 AND ts >= b.start_ts AND ts < b.end_ts GROUP BY 1 ORDER BY 2 DESC, 1

-- name: headline
SELECT total(ns) / 1e6 AS blocked_ms, sum(io_wait * ns) / 1e6 AS disk_ms, coalesce(sum(waits), 0) AS waits
FROM $waits JOIN $threads USING (utid) WHERE chosen
