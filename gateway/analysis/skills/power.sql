-- name: power_events
SELECT 1 FROM track WHERE type IN ('power_rails', 'battery_counter', 'android_kernel_wakelock')
  OR name GLOB 'Suspend/Resume*' OR name GLOB 'Wakelock(*' OR name IN ('WakeLocks', 'battery_stats.longwake') LIMIT 1

-- name: rails
-- A rail's counter is its energy since boot, in microwatt-seconds.
SELECT t.name AS rail, (max(value) - min(value)) / 1e3 AS energy_mj,
  1e6 * (max(value) - min(value)) / (max(ts) - min(ts)) AS power_mw,
  100 * (max(value) - min(value)) / sum(max(value) - min(value)) OVER () AS share_pct
FROM counter_track t CROSS JOIN counter ON track_id = t.id, $bounds b
WHERE t.type = 'power_rails' AND ts >= b.start_ts AND ts < b.end_ts GROUP BY t.id HAVING max(ts) > min(ts)
ORDER BY 2 DESC, 1

-- name: battery
SELECT t.name AS counter, (SELECT value FROM counter WHERE track_id = t.id AND ts >= b.start_ts LIMIT 1) AS first,
  round(avg(value), 1) AS mean, value AS last, max(ts) AS end_ts, count() AS readings
FROM counter_track t CROSS JOIN counter ON track_id = t.id, $bounds b
WHERE t.type = 'battery_counter' AND ts >= b.start_ts AND ts < b.end_ts GROUP BY t.id
ORDER BY t.name NOT GLOB '*charge_uah', 1

-- name: wakelocks
WITH held AS (
  SELECT s.name, min(iif(dur < 0, trace_end(), ts + dur), b.end_ts) - max(ts, b.start_ts) AS ns
  FROM track t CROSS JOIN slice s ON s.track_id = t.id, $bounds b
  WHERE (t.name GLOB 'Wakelock(*' OR t.name IN ('WakeLocks', 'battery_stats.longwake'))
    AND (:package IS NULL OR instr(s.name, :package))
  UNION ALL
  SELECT t.name, max(value) - min(value) FROM counter_track t CROSS JOIN counter ON track_id = t.id, $bounds b
  WHERE t.type = 'android_kernel_wakelock' AND :package IS NULL AND ts >= b.start_ts AND ts < b.end_ts GROUP BY t.id
)
SELECT name AS wakelock, sum(ns) / 1e6 AS held_ms, 100.0 * sum(ns) / (end_ts - start_ts) AS share_pct,
  iif(sum(ns) >= 60e9 AND sum(ns) > 0.5 * (end_ts - start_ts), 'warning', 'info') AS severity
FROM held, $bounds WHERE ns > 0 GROUP BY name ORDER BY 2 DESC, 1

-- name: suspend_events
SELECT 1 FROM track WHERE name GLOB 'Suspend/Resume*' LIMIT 1

-- name: suspends
INCLUDE PERFETTO MODULE android.suspend;
SELECT count() AS suspends, total(min(ts + dur, b.end_ts) - max(ts, b.start_ts)) / 1e6 AS suspended_ms,
  (SELECT end_ts - start_ts FROM $bounds) / 1e6 AS span_ms
FROM android_suspend_state, $bounds b WHERE power_state = 'suspended' AND ts < b.end_ts AND ts + dur > b.start_ts

-- name: headline
SELECT sum(energy_mj) AS energy_mj, sum(power_mw) AS power_mw, count() AS rails FROM $rails HAVING count() > 0
