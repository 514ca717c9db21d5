-- App launches, for the startup skill and the timeline.

-- name: launch_events
SELECT 1 FROM slice WHERE name IN ('bindApplication', 'activityStart', 'activityResume')
UNION ALL SELECT 1 FROM slice WHERE name GLOB 'launching*' LIMIT 1

-- name: reported
-- The library's readers for each Android version's markers. Its `android_startups` would also build every frame's
-- table, which costs more than all the rest of this analysis.
INCLUDE PERFETTO MODULE android.startup.startups_minsdk33;
INCLUDE PERFETTO MODULE android.startup.startups_minsdk29;
SELECT ts, dur, package, startup_type FROM _startups_minsdk33
UNION ALL
SELECT ts, dur, package, NULL FROM _startups_minsdk29 WHERE NOT EXISTS (SELECT 1 FROM _startups_minsdk33)

-- name: draws (upid, ts)
SELECT upid, utid, ts, ts + dur AS end_ts, 1 AS is_render
FROM slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads USING (utid)
WHERE s.name GLOB 'DrawFrame*' AND dur > 0
UNION ALL
SELECT upid, utid, ts, ts + dur, 0
FROM slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads USING (utid)
WHERE s.name GLOB 'Choreographer#doFrame*' AND dur > 0 AND is_main

-- name: lifecycle (upid, ts)
SELECT upid, ts, ts + max(dur, 0) AS end_ts, iif(s.name GLOB 'report*', 'reportFullyDrawn', s.name) AS name
FROM (SELECT ts, dur, name, track_id FROM slice WHERE name IN ('bindApplication', 'activityStart', 'activityResume')
      UNION ALL SELECT ts, dur, name, track_id FROM slice WHERE name GLOB 'reportFullyDrawn*') s
CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads USING (utid)

-- name: marked
-- Where the library finds no launch, a `launching` slice will do. It has a package from Android 6.
SELECT ts, dur, package, startup_type, 'system' AS source FROM $reported WHERE dur > 0
UNION ALL
SELECT ts, iif(dur < 0, trace_end() - ts, dur), nullif(substr(name, 12), ''), NULL, iif(dur < 0, 'unfinished', 'system')
FROM slice s WHERE name GLOB 'launching*' AND (name = 'launching' OR name GLOB 'launching: *')
  AND (dur < 0 OR (dur > 0 AND NOT EXISTS (SELECT 1 FROM $reported WHERE startup_type IS NOT NULL)))
  AND NOT EXISTS (SELECT 1 FROM $reported r WHERE r.ts <= s.ts + max(s.dur, 0) AND r.ts + r.dur >= s.ts)

-- name: inferred
-- With no marker (before Android 10 a hot start has none), a launch runs from the app's first step to its next frame.
-- Where the system does mark launches, only a new process counts: the rest is navigation within an app.
WITH steps AS (
  SELECT *, coalesce(
    (SELECT end_ts FROM $draws d WHERE d.upid = l.upid AND d.ts >= l.end_ts AND is_render ORDER BY ts LIMIT 1),
    (SELECT end_ts FROM $draws d WHERE d.upid = l.upid AND d.ts >= l.end_ts ORDER BY ts LIMIT 1)) AS drawn_ts
  FROM $lifecycle l WHERE name != 'reportFullyDrawn'
    AND NOT EXISTS (SELECT 1 FROM $marked m WHERE l.ts BETWEEN m.ts AND m.ts + m.dur)
), shown AS (
  -- A process may start long before its first activity, for a service or a broadcast.
  SELECT * FROM steps l WHERE drawn_ts < end_ts + 10e9 AND (name != 'bindApplication'
    OR EXISTS (SELECT 1 FROM steps n WHERE n.upid = l.upid AND n.ts > l.ts AND n.ts < l.end_ts + 1e9))
)
SELECT min(ts) AS ts, drawn_ts - min(ts) AS dur, upid FROM shown GROUP BY upid, drawn_ts
HAVING max(name = 'bindApplication') OR NOT EXISTS (SELECT 1 FROM $reported)

-- name: found
-- The launched process has the package's name or starts an activity meanwhile, and best of all both.
SELECT ts, dur, package, startup_type, source,
  (SELECT upid FROM (
     SELECT upid, start_ts,
       coalesce(2 * (instr(name || ':', m.package || ':') = 1 OR name = substr(m.package, -15)) + (name = m.package), 0)
       + 2 * EXISTS (SELECT 1 FROM $lifecycle l WHERE l.upid = a.upid AND l.ts BETWEEN m.ts AND m.ts + m.dur
                     AND l.name GLOB 'activity*') AS fit
     FROM $apps a WHERE coalesce(start_ts, 0) < m.ts + m.dur AND coalesce(end_ts, m.ts) >= m.ts)
   WHERE fit > 0 ORDER BY fit DESC, start_ts DESC, upid DESC LIMIT 1) AS upid
FROM $marked m
UNION ALL SELECT ts, dur, NULL, NULL, 'app', upid FROM $inferred

-- name: launches
WITH typed AS MATERIALIZED (
  SELECT f.ts, dur, coalesce(package, a.name, 'unknown') AS package, source, f.upid, main_utid,
    coalesce(startup_type, (
      SELECT CASE WHEN max(name = 'bindApplication') THEN 'cold' WHEN max(name = 'activityStart') THEN 'warm'
                  WHEN max(name = 'activityResume') THEN 'hot' END
      FROM $lifecycle l WHERE l.upid = f.upid AND l.ts BETWEEN f.ts AND f.ts + dur), 'unknown') AS startup_type,
    -- A report that follows the app's next launch belongs to that one.
    (SELECT min(l.ts) FROM $lifecycle l WHERE l.upid = f.upid AND l.ts >= f.ts AND l.name = 'reportFullyDrawn'
       AND l.ts < coalesce((SELECT min(ts) FROM $found n WHERE n.upid = f.upid AND n.ts > f.ts), 1 << 62)) AS drawn_ts
  FROM $found f LEFT JOIN $apps a USING (upid), $bounds b
  WHERE f.ts < b.end_ts AND f.ts + dur > b.start_ts AND (:package IS NULL OR :package = f.package OR a.chosen)
)
SELECT *, ts AS start_ts, ts + dur AS end_ts, dur / 1e6 AS launch_ms,
  (SELECT end_ts - t.ts FROM $draws d WHERE d.upid = t.upid AND d.ts BETWEEN t.ts AND t.ts + t.dur AND is_render
   ORDER BY d.ts LIMIT 1) / 1e6 AS initial_display_ms,
  (SELECT end_ts - t.ts FROM $draws d WHERE d.upid = t.upid AND is_render AND d.ts >= (
     SELECT ts FROM $draws u WHERE u.upid = t.upid AND u.ts >= t.ts AND u.end_ts > drawn_ts AND NOT is_render
     ORDER BY ts LIMIT 1)
   ORDER BY d.ts LIMIT 1) / 1e6 AS full_display_ms,
  row_number() OVER (PARTITION BY package, startup_type ORDER BY dur DESC, ts) AS slowness,
  count() OVER (PARTITION BY package, startup_type) AS launches
FROM typed t ORDER BY dur DESC, ts
