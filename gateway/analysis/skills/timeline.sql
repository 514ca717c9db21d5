-- name: launch_scenes
SELECT iif(startup_type = 'unknown', 'app', startup_type) || '_start' AS type, start_ts, end_ts,
  launch_ms AS duration_ms, package
FROM $launches ORDER BY start_ts

-- name: switch_scenes
-- An app that resumes right after another one did has taken its place.
SELECT 'app_switch' AS type, ts AS start_ts, r.end_ts, (r.end_ts - ts) / 1e6 AS duration_ms, package FROM (
  SELECT l.ts, l.end_ts, a.name AS package, chosen, lag(a.name) OVER (ORDER BY ts) AS previous
  FROM $lifecycle l JOIN $apps a USING (upid) WHERE l.name = 'activityResume') r, $bounds b
WHERE package != previous AND chosen AND ts >= b.start_ts AND ts < b.end_ts ORDER BY ts

-- name: activity_scenes
-- Runs of one app's events with no long pause: touches, frames and missed frames.
WITH events AS (
  SELECT 'input' AS kind, upid, ts, end_ts, 120000000 AS pause FROM $input_events
  UNION ALL SELECT 'frame', upid, ts, ts + dur, 300000000 FROM $frames WHERE dur > 0
  UNION ALL SELECT 'missed', upid, ts, ts + dur, 500000000 FROM $frames WHERE missed AND dur > 0
), opened AS (
  SELECT *, coalesce(ts - lag(end_ts) OVER (PARTITION BY kind, upid ORDER BY ts) > pause, 1) AS opens FROM events
), runs AS (
  SELECT kind, upid, min(ts) AS start_ts, max(end_ts) AS end_ts, count() AS events
  FROM (SELECT *, sum(opens) OVER (PARTITION BY kind, upid ORDER BY ts) AS run FROM opened) GROUP BY kind, upid, run
)
SELECT CASE kind WHEN 'input' THEN iif(events >= 6, 'scroll', 'tap') WHEN 'frame' THEN 'drawing'
  ELSE 'jank_region' END AS type,
  r.start_ts, r.end_ts, (r.end_ts - r.start_ts) / 1e6 AS duration_ms, a.name AS package
FROM runs r JOIN $apps a USING (upid) WHERE kind = 'input' OR events >= iif(kind = 'frame', 3, 2)
ORDER BY r.start_ts, type, package

-- name: anr_scenes
SELECT iif(anr_type IS NULL, 'stall', 'anr') AS type, start_ts, end_ts, (end_ts - start_ts) / 1e6 AS duration_ms,
  package
FROM $anrs ORDER BY start_ts, package

-- name: screen_events
SELECT 1 FROM counter_track WHERE name = 'ScreenState' LIMIT 1

-- name: screen_scenes
-- The moment of each change.
INCLUDE PERFETTO MODULE android.screen_state;
SELECT iif(simple_screen_state = 'on', 'screen_on', 'screen_off') AS type, ts AS start_ts, ts AS end_ts,
  0 AS duration_ms, NULL AS package
FROM android_screen_state, $bounds b WHERE simple_screen_state != 'unknown' AND ts >= b.start_ts AND ts < b.end_ts
ORDER BY ts
