-- Who and when: the processes, threads and time range that the parameters select.

-- name: bounds
SELECT coalesce(:start_ns, trace_start()) AS start_ts, coalesce(:end_ns, trace_end() + 1) AS end_ts

-- name: apps (upid)
-- A trace may have no process names. A window's layer, or a thread's name, then still gives the package.
WITH layers AS (
  SELECT upid, min(regexp_extract(layer_name, '^(?:TX - )?(?:SurfaceView\W+)?([A-Za-z]\w*\.[\w.]+)/')) AS name
  FROM (SELECT DISTINCT upid, layer_name FROM actual_frame_timeline_slice
        WHERE upid IN (SELECT upid FROM process WHERE name IS NULL))
  GROUP BY upid
), mains AS (
  SELECT upid, min(utid) AS utid, name FROM thread WHERE is_main_thread = 1 GROUP BY upid
), dotted AS (
  SELECT upid, min(name) AS name FROM thread WHERE name GLOB '[a-z]*.[a-z]*' GROUP BY upid
), named AS (
  SELECT upid, pid, android_appid AS uid, start_ts, end_ts, mains.utid AS main_utid,
    coalesce(iif(p.name IN ('<pre-initialized>', 'zygote', 'zygote64', 'usap64') AND mains.name GLOB '*.*', mains.name,
          NULL),
             nullif(p.name, ''), layers.name, mains.name, dotted.name, 'pid ' || pid) AS name
  FROM process p LEFT JOIN layers USING (upid) LEFT JOIN mains USING (upid) LEFT JOIN dotted USING (upid)
  WHERE upid != 0
)
SELECT *,
  name GLOB '[A-Za-z]*.[A-Za-z]*' AND name NOT GLOB '*[/ @-]*'
    AND regexp_extract(name, '^\w+\.(exe|py|js|sh)$') IS NULL
    -- Native services such as `media.codec` have system uids.
    AND (coalesce(uid, 10000) >= 10000 OR name GLOB 'com.*') AS is_app,
  :package IS NULL OR :package IN (name, CAST(pid AS TEXT)) OR instr(name, :package || ':') = 1
    -- The kernel keeps only the last 15 characters of a package's name.
    OR (length(name) = 15 AND substr(:package, -15) = name)
    OR coalesce(uid >= 10000 AND uid IN (SELECT uid FROM package_list WHERE package_name = :package), 0) AS chosen
FROM named

-- name: threads (utid)
SELECT utid, tid, upid, iif(is_main_thread AND (a.is_app OR t.name IS NULL), 'main',
    coalesce(t.name, 'tid ' || tid)) AS name,
  coalesce(a.name, t.name, 'tid ' || tid) AS process, coalesce(is_main_thread, 0) AS is_main, is_idle,
  a.start_ts AS born_ts, coalesce(a.chosen, :package IS NULL OR :package = t.name, 0) AS chosen
FROM thread t LEFT JOIN $apps a USING (upid)

-- name: lanes (track_id)
-- The tracks that hold each thread's nested slices. One with both atrace and track events has two; atrace comes first.
SELECT id AS track_id, utid, row_number() OVER (PARTITION BY utid ORDER BY type, id) = 1 AS is_first
FROM thread_track WHERE type = 'thread_execution' OR (type = 'thread_track_event' AND name IS NULL)

-- name: scheduling
SELECT 1 FROM sched LIMIT 1

-- name: wakeups
SELECT 1 FROM thread_state WHERE waker_utid IS NOT NULL
UNION ALL SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sched)
LIMIT 1

-- name: cores (cpu)
-- `cpu.capacity` is often empty, so the top frequency tells cores apart. Small cores are numbered first.
WITH tops AS (
  SELECT cpu, max(khz) AS top_khz FROM (
    SELECT cpu, (SELECT max(value) FROM counter WHERE track_id = t.id) AS khz
    FROM cpu_counter_track t WHERE name = 'cpufreq'
    UNION ALL SELECT cpu, freq FROM cpu_available_frequencies
  ) GROUP BY cpu
)
SELECT cpu, top_khz,
  top_khz = (SELECT top_khz FROM tops ORDER BY cpu LIMIT 1) AND top_khz <= 0.8 * (SELECT max(top_khz) FROM tops)
    AS is_small
FROM tops
